"""Which row of a CSV file is its header, and under which separator. The columns that the user named tell."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from tfidf_spark.columns import missing_column, simplified
from tfidf_spark.reading.records import Request, has_ending

HEADER_LINES = 200
"""The header must start within this many lines."""

SEPARATORS = ",;\t|"


class Row(NamedTuple):
    """A row at the start of a file, as one separator cuts it."""

    delimiter: str
    line: int
    cells: list[str]
    lines: int  # So many lie up to its end.


def csv_reader(lines: Iterable[str], delimiter: str, request: Request) -> Any:
    quoting: Any = csv.QUOTE_NONE if request.quote == "" else csv.QUOTE_MINIMAL
    quote = None if request.quote == "" else request.quote or '"'
    # An escape that is the quote itself is Spark's way to ask for doubled quotes, which are our default.
    escape = request.escape if request.escape not in (quote, "") else None
    dialect: dict[str, Any] = {"delimiter": delimiter, "quotechar": quote, "escapechar": escape, "quoting": quoting}
    return csv.reader(lines, **dialect, skipinitialspace=delimiter != " ", strict=True)


def as_names(cells: list[str]) -> list[str]:
    """Cells as names are compared. A long one is surely no name, and not worth the work."""
    return [simplified(cell) if len(cell) < 10_000 else cell for cell in cells]


def find_header(lines: list[str], name: str, request: Request) -> Row:
    """Of the rows that have every text column: the one with the most of the columns, the first, the widest."""
    is_tsv = request.format == "tsv" or has_ending(name, ".tsv", ".tab")
    delimiters = request.sep or dict.fromkeys("\t" + SEPARATORS if is_tsv else SEPARATORS)
    rows = [row for delimiter in delimiters for row in _rows(lines, delimiter, request)]
    texts, wanted = set(map(simplified, request.text_columns)), set(map(simplified, request.columns))

    def names(row: Row) -> set[str]:
        return set(as_names(row.cells))

    def is_data(row: Row) -> bool:
        """A cell may happen to read "text". Then a row as wide stands above it, and the id column is not named."""
        above = (other for other in rows if other.delimiter == row.delimiter and other.line < row.line)
        is_under_header = any(_filled(other) >= max(2, _filled(row)) for other in above)
        return is_under_header and simplified(request.columns[0]) not in names(row) - texts

    def rank(row: Row) -> tuple[int, int, int]:
        return len(wanted & names(row)), -row.line, len(row.cells)

    candidates = [row for row in rows if texts <= names(row) and not is_data(row)]
    if not candidates:
        widest = max(rows, key=lambda row: (len(row.cells) * (row.line == 0), -row.line), default=None)
        lacking = next(
            (each for each in request.text_columns if not widest or simplified(each) not in names(widest)), ""
        )
        raise missing_column(lacking, "--text-column", widest.cells if widest else [], name)
    best = max(candidates, key=rank)
    # In files that were joined, a later header may be the best. The records above it must not be lost.
    rivals = (row for row in candidates if row.delimiter == best.delimiter)
    return next(row for row in rivals if row is best or is_header_again(best.cells, row.cells))


def is_header_again(cells: list[str], header: list[str]) -> bool:
    """Whether a row is the header of a file that was joined on: it has the same names, or most in another order."""
    new, old = as_names(cells), as_names(header)
    new_names, old_names = set(new) - {""}, set(old) - {""}
    shared = new_names & old_names
    is_moved = any(new.index(name) != old.index(name) for name in shared)
    is_most = 2 * len(shared) > min(len(new_names), len(old_names))
    is_same = len(header) > 1 and new == old
    return is_same or (len(shared) > 1 and (shared in (new_names, old_names) or (is_moved and is_most)))


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _rows(lines: list[str], delimiter: str, request: Request) -> Iterator[Row]:
    rows = csv_reader(lines, delimiter, request)
    while (line := rows.line_num) < len(lines):
        with suppress(csv.Error):
            cells = next(rows)
            yield Row(delimiter, line, cells, rows.line_num)
