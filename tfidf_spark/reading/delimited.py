"""CSV and TSV. Python's `csv` parses; this follows the headers, and stops where quotes could mean two things."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, TextIO

from tfidf_spark.columns import find_name, simplified
from tfidf_spark.errors import InputError
from tfidf_spark.reading.csv_header import HEADER_LINES, csv_reader, find_header, is_header_again
from tfidf_spark.reading.decoding import without_nul
from tfidf_spark.reading.records import ABSENT, Item, Malformed, Names, Record, Request, Skipped

_PLAIN_QUOTES = "if quotes are plain text in this file, add --read-option quote="


class _Columns:
    """Where a header has the columns of a request."""

    def __init__(self, header: list[str], name: str, request: Request) -> None:
        self.header = header
        texts = set(map(simplified, request.text_columns)) - {simplified(request.columns[0])}
        self._places: list[int | None] = []
        self._repeated: dict[int, list[int]] = {}
        for number, wanted in enumerate(request.columns):
            # A text column may stand more than once, and any other may not.
            found = find_name(wanted, dict.fromkeys(header) if simplified(wanted) in texts else header, name)
            places = [place for place, cell in enumerate(header) if cell == found]
            self._places.append(places[0] if places else None)
            if len(places) > 1:
                self._repeated[number] = places
        self.present = [
            wanted for wanted, place in zip(request.columns, self._places, strict=True) if place is not None
        ]
        # A row with none of these is no header, which is far quicker to see than to compare its cells as names.
        self.spellings = {
            spell(cell)
            for cell in header
            if cell.strip()
            for spell in (str, str.strip, str.lower, str.upper, str.title)
        }

    def values(self, cells: list[str]) -> list[Any]:
        values = [ABSENT if place is None else cells[place] for place in self._places]
        for number, places in self._repeated.items():
            values[number] = "\n\n".join(cells[place] for place in places if cells[place].strip())
        return values


class _QuoteCheck:
    """Notices a file that is also a whole table if its quotes are plain text, and then has more records.

    A writer that never quotes leaves such a file when one text starts with a quote and a later one ends with it.
    """

    def __init__(self, header_line: str, delimiter: str, request: Request) -> None:
        self.is_settled = request.quote is not None or '"' in header_line or delimiter not in header_line
        self.doubtful_position: str | None = None
        self._delimiter = delimiter
        # In prose a space follows a comma, and a tab starts a line. Between cells it is otherwise.
        spaces = " *" if delimiter + " " in header_line else ""
        self._cell_border = re.compile(rf"[^\r\n]{re.escape(delimiter)}{spaces}\S")

    def see(self, cells: list[str], header: list[str], position: str) -> None:
        """Take note of a record that has a separator or a line break inside quotes."""
        lines = re.split("[\r\n]+", self._delimiter.join(cells))
        has_doubled_quote = any('"' in cell and self._delimiter in cell for cell in cells)
        if has_doubled_quote or any(line.strip() and _misfit(line.split(self._delimiter), header) for line in lines):
            self.is_settled, self.doubtful_position = True, None
        elif len(lines) > 1 and any(map(self._cell_border.search, cells)):
            self.doubtful_position = self.doubtful_position or position


def read_delimited(text: TextIO, name: str, request: Request) -> Iterator[Item]:
    """The records below the header. Lines above it are counted, unless they are blank."""
    csv.field_size_limit(2**31 - 1)
    start = list(islice(text, HEADER_LINES))
    if not any(line.strip() for line in start):
        return
    without_nul(start[0], name)
    header = find_header(start, name, request)
    yield Names(header.cells)
    yield from (Skipped("lines above a header") for line in start[: header.line] if line.strip(" \t\r\n,;|"))
    columns = _Columns(header.cells, name, request)
    quotes = _QuoteCheck(start[header.line], header.delimiter, request)
    rows, number = csv_reader(chain(start[header.lines :], text), header.delimiter, request), 0

    def position() -> str:
        first, last = header.lines + lines_before + 1, header.lines + rows.line_num
        return f"line {first}" if last <= first else f"lines {first}-{last}"

    while True:
        lines_before = rows.line_num
        try:
            cells = next(rows)
        except StopIteration:
            break
        except csv.Error as error:
            number += 1
            yield Malformed(position(), f"{error}; {_PLAIN_QUOTES}")
            continue
        content, has_line_break = "".join(cells), rows.line_num > lines_before + 1
        if not content or content.isspace():
            yield Skipped("empty records")
            continue
        if not columns.spellings.isdisjoint(cells) and is_header_again(_without_mark(cells), columns.header):
            columns = _next_columns(columns, _without_mark(cells), f"{name}, {position()}", request)
            yield Skipped("repeated headers")
            continue
        number += 1
        if len(cells) != len(columns.header) and (problem := _misfit(cells, columns.header)):
            yield Malformed(position(), f"{problem}; {_PLAIN_QUOTES}" if has_line_break else problem)
            continue
        if not quotes.is_settled and (has_line_break or header.delimiter in content):
            quotes.see(cells, columns.header, position())
        yield Record(number, columns.values(cells))
    if quotes.doubtful_position:
        raise InputError(
            f"{name} can be read in two ways: a quote spans {quotes.doubtful_position}, yet each line has the "
            "header's cells. If quotes are plain text and each line is a record, add --read-option quote= "
            "(with no value). If those lines are one record, add --read-option 'quote=\"' instead."
        )


def _without_mark(cells: list[str]) -> list[str]:
    """A file that was joined on may start with a byte order mark, which hides the quotes of its first cell."""
    return [cells[0][1:].strip('"'), *cells[1:]] if cells[0].startswith("\ufeff") else cells


def _next_columns(before: _Columns, header: list[str], where: str, request: Request) -> _Columns:
    columns = _Columns(header, where, request)
    if differing := set(before.present) ^ set(columns.present):
        raise InputError(
            f"{where} is another header, and only one of the two has the column {min(differing)!r}. "
            "Give the column that name in both."
        )
    return columns


def _misfit(cells: list[str], header: list[str]) -> str | None:
    """A separator or line break outside quotes shows as a row of another length. Empty ends do not count."""
    if any(map(str.strip, cells[len(header) :])) or any(map(str.strip, header[len(cells) :])):
        return (
            f"{len(cells)} cells, where the header has {len(header)}; quote any text with a separator or a line break"
        )
    return None
