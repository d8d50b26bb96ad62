"""Plain text and HTML: a document a file, or a document a line."""

import io
import re
from collections.abc import Iterator
from typing import TextIO

from tfidf_spark.columns import simplified
from tfidf_spark.errors import InputError
from tfidf_spark.kernels.text.markup import visible_text
from tfidf_spark.reading.csv_header import SEPARATORS, as_names
from tfidf_spark.reading.decoding import without_nul
from tfidf_spark.reading.records import (
    ABSENT,
    MOST_WHOLE_CHARACTERS,
    Item,
    Length,
    Names,
    Record,
    Request,
    Skipped,
    has_ending,
)

AS_TABLE = "If it is a table, add --format csv, and --read-option quote= if its quotes are plain text."


def read_plain(text: TextIO, name: str, request: Request) -> Iterator[Item]:
    """Records with the column `text`. A whole file also has an `id`: its path."""
    columns = list(map(simplified, request.columns))
    is_html = request.reads_html and has_ending(name, ".html", ".htm")
    if request.format == "text":
        values = {"id": name, "text": _whole_text(text, name, is_html)}
        yield Names(list(values))
        yield Record(1, [values.get(column, ABSENT) for column in columns])
        return
    yield Names(["text"])
    number, may_be_table = 0, not request.is_format_stated and not request.part_start
    for number, line in enumerate(io.StringIO(_whole_text(text, name, is_html)) if is_html else text, 1):
        if line.isspace():
            yield Skipped("blank lines")
            continue
        content = without_nul(line, name).rstrip("\r\n")
        if number == 1 and may_be_table and _is_header(content):
            raise InputError(f"{name} starts with a header. {AS_TABLE} If each line is a text, add --format lines.")
        yield Record(number, [content if column == "text" else ABSENT for column in columns])
    if request.part_start is not None:
        yield Length(number, number)


def _whole_text(text: TextIO, name: str, is_html: bool) -> str:
    if len(content := text.read(MOST_WHOLE_CHARACTERS + 1)) > MOST_WHOLE_CHARACTERS:
        remedy = "Split the file." if is_html else "Read it with --format lines."
        raise InputError(f"{name} has over {MOST_WHOLE_CHARACTERS:,} characters. {remedy}")
    without_nul(content, name)
    return visible_text(content) if is_html else content


def _is_header(line: str) -> bool:
    return {"id", "text"} <= set(as_names(re.split(f"[{SEPARATORS}]", line[:10_000].replace('"', ""))))
