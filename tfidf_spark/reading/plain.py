"""Plain text: a document a file, or a document a line."""

from collections.abc import Iterator
from typing import TextIO

from tfidf_spark.columns import simplified
from tfidf_spark.errors import InputError
from tfidf_spark.reading.records import (
    ABSENT,
    MOST_WHOLE_CHARACTERS,
    Item,
    Names,
    Record,
    Request,
    Skipped,
    without_nul,
)


def read_plain(text: TextIO, name: str, request: Request) -> Iterator[Item]:
    """Records with the column `text`. A whole file also has an `id`: its path."""
    columns = list(map(simplified, request.columns))
    if request.format == "text":
        if len(content := text.read(MOST_WHOLE_CHARACTERS + 1)) > MOST_WHOLE_CHARACTERS:
            raise InputError(f"{name} has over {MOST_WHOLE_CHARACTERS:,} characters. Read it with --format lines.")
        values = {"id": name, "text": without_nul(content, name)}
        yield Names(list(values))
        yield Record(1, [values.get(column, ABSENT) for column in columns])
        return
    yield Names(["text"])
    for number, line in enumerate(text, 1):
        if line.isspace():
            yield Skipped("blank lines")
        else:
            content = without_nul(line, name).rstrip("\r\n")
            yield Record(number, [content if column == "text" else ABSENT for column in columns])
