"""CSV and TSV. Python's `csv` parses; this finds the header row and the separator from the text column."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

from tfidf_spark.columns import find_name, missing_column, simplified
from tfidf_spark.reading.records import ABSENT, Item, Malformed, Names, Record, Request, Skipped, without_nul

HEADER_LINES = 200
"""The header must start within this many lines."""


class _Header(NamedTuple):
    delimiter: str
    line: int
    cells: list[str]
    lines: int  # Up to its end.


def read_delimited(text: TextIO, name: str, request: Request) -> Iterator[Item]:
    """The records below the header. Lines above it are counted, unless they are blank."""
    csv.field_size_limit(2**31 - 1)
    start = list(islice(text, HEADER_LINES))
    if not any(line.strip() for line in start):
        return
    without_nul(start[0], name)
    header = _find_header(start, name, request)
    yield Names(header.cells)
    yield from (Skipped("lines above a header") for line in start[: header.line] if line.strip(" \t\r\n,;|"))
    found = [find_name(wanted, header.cells) for wanted in request.columns]
    places = [None if each is None else header.cells.index(each) for each in found]

    rows, number = _reader(chain(start[header.lines :], text), header.delimiter, request), 0
    while True:
        first = header.lines + rows.line_num + 1
        problem: str | None
        try:
            cells = next(rows)
        except StopIteration:
            return
        except csv.Error as error:
            cells, problem = [], f"{error}; if quotes are plain text in this file, add --read-option quote="
        else:
            if not any(map(str.strip, cells)):
                yield Skipped("empty records")
                continue
            if [cells[0].removeprefix("\ufeff"), *cells[1:]] == header.cells and len(cells) > 1:
                yield Skipped("repeated headers")
                continue
            problem = _misfit(cells, header.cells)
        number += 1
        if problem:
            last = header.lines + rows.line_num
            yield Malformed(f"line {first}" if last <= first else f"lines {first}-{last}", problem)
        else:
            yield Record(number, [ABSENT if place is None else cells[place] for place in places])


def _reader(lines: Iterable[str], delimiter: str, request: Request) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if request.quote else csv.QUOTE_NONE
    dialect: dict[str, Any] = {"delimiter": delimiter, "quotechar": request.quote, "escapechar": request.escape}
    return csv.reader(lines, **dialect, quoting=quoting, skipinitialspace=delimiter != " ", strict=True)


def _misfit(cells: list[str], header: list[str]) -> str | None:
    """A separator or line break outside quotes shows as a row of another length. Empty ends do not count."""
    if len(cells) == len(header):
        return None
    if any(map(str.strip, cells[len(header) :])) or any(map(str.strip, header[len(cells) :])):
        return (
            f"{len(cells)} cells, where the header has {len(header)}; quote any text with a separator or a line break"
        )
    return None


def _find_header(lines: list[str], name: str, request: Request) -> _Header:
    """Of the rows that have every text column: the one with the most of the columns, the first, the widest."""
    is_tsv = request.format == "tsv" or name.lower().removesuffix(".gz").endswith((".tsv", ".tab"))
    delimiters = [request.delimiter] if request.delimiter else "\t,;|" if is_tsv else ",;\t|"
    rows = [row for delimiter in delimiters for row in _rows(lines, delimiter, request)]
    texts, wanted = set(map(simplified, request.text_columns)), set(map(simplified, request.columns))

    def names(row: _Header) -> set[str]:
        return {simplified(cell) for cell in row.cells if len(cell) < 10_000}

    def is_data(row: _Header) -> bool:
        """A cell may happen to read "text". Then a row as wide stands above it, and the id column is not named."""
        above = (other for other in rows if other.delimiter == row.delimiter and other.line < row.line)
        is_under_header = any(_filled(other) >= max(2, _filled(row)) for other in above)
        return is_under_header and simplified(request.columns[0]) not in names(row) - texts

    if not (candidates := [row for row in rows if texts <= names(row) and not is_data(row)]):
        widest = max(rows, key=lambda row: (len(row.cells) * (row.line == 0), -row.line), default=None)
        lacking = next(
            (each for each in request.text_columns if not widest or simplified(each) not in names(widest)), ""
        )
        raise missing_column(lacking, "--text-column", widest.cells if widest else [], name)
    return max(candidates, key=lambda row: (len(wanted & names(row)), -row.line, len(row.cells)))


def _filled(row: _Header) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _rows(lines: list[str], delimiter: str, request: Request) -> Iterator[_Header]:
    rows = _reader(lines, delimiter, request)
    while (line := rows.line_num) < len(lines):
        with suppress(csv.Error):
            cells = next(rows)
            yield _Header(delimiter, line, cells, rows.line_num)
