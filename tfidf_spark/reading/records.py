"""What the readers of text formats have in common. They run in Python, as Spark's own lose data silently."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

MOST_WHOLE_CHARACTERS = 256 << 20
"""The limit for what is read in one piece: a JSON array or line, or a text file as one document."""

ABSENT: Any = object()
"""In place of a value: the record has no such column."""


@dataclass(frozen=True)
class Request:
    """What to read from a file."""

    columns: tuple[str, ...]  # The id comes first, then the texts, and then any others.
    texts: int  # So many of them are texts.
    format: str
    encoding: str = "utf-8"
    is_format_stated: bool = False
    pretokenized: bool = False
    reads_html: bool = True  # It does not if a later stage strips the markup, which must not happen twice.
    part_start: int | None = None  # The text starts here in its file, if that was cut.
    # The rest come from --read-option.
    sep: str | None = None
    quote: str | None = None  # This is empty if quotes are plain text, and None if the user did not say.
    escape: str | None = None
    records: str | None = None
    orient: str | None = None
    merge_schema: str | None = None

    @property
    def text_columns(self) -> tuple[str, ...]:
        return self.columns[1 : 1 + self.texts]


class Record(NamedTuple):
    """One document's values, in the order of the request's columns."""

    number: int
    values: list[Any]


class Malformed(NamedTuple):
    """A record that cannot be read for sure."""

    position: str
    reason: str


class Skipped(NamedTuple):
    """Something that is plainly no record."""

    reason: str


class Names(NamedTuple):
    """The columns that a file has."""

    names: list[str]


class Length(NamedTuple):
    """The last numbers of a line and of a record in a part of a file. Those of the next part follow them."""

    lines: int
    records: int


Item = Record | Malformed | Skipped | Names | Length


def without_compression(name: str) -> str:
    """A file's name without its compression ending."""
    return re.sub(r"(?i)\.(gz|zstd?|bz2|xz)$", "", name)


def has_ending(name: str, *endings: str) -> bool:
    """Whether a file's name ends in one of these, whatever its case and compression."""
    return without_compression(name).lower().endswith(endings)
