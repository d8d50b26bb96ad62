"""What the readers of text formats have in common. They run in Python, as Spark's own lose data silently."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, TextIO

from tfidf_spark.errors import InputError

MOST_WHOLE_CHARACTERS = 256 << 20
"""The limit for what is read in one piece: a JSON array, or a text file as one document."""

ABSENT: Any = object()
"""In place of a value: the record has no such column."""


@dataclass(frozen=True)
class Request:
    """What to read from a file."""

    columns: tuple[str, ...]  # The id, the texts, and then any others.
    texts: int  # How many of them are texts.
    format: str
    encoding: str = "utf-8"
    delimiter: str | None = None
    quote: str | None = '"'
    escape: str | None = None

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
    """The columns that a file has, for the message about one that it lacks."""

    names: list[str]


Item = Record | Malformed | Skipped | Names


def without_compression(name: str) -> str:
    """A file's name without its compression ending."""
    return re.sub(r"(?i)\.(gz|zstd?|bz2|xz)$", "", name)


@contextmanager
def decoded(raw: IO[bytes], name: str, encoding: str, newline: str | None = "") -> Iterator[TextIO]:
    """A file's text. Bytes that do not decode stop the run, whatever `--on-bad-row` says."""
    try:
        stream: Any = gzip.open(raw) if name.lower().endswith(".gz") else raw  # noqa: SIM115
        yield io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding, newline=newline)
    except UnicodeError as error:
        near = (
            error.object[max(0, error.start - 20) : error.end + 10] if isinstance(error, UnicodeDecodeError) else error
        )
        raise InputError(
            f"{name} is not valid {encoding} (near {near!r}). "
            "Name its encoding with --encoding, such as windows-1252 or utf-16."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name} is not a whole gzip file ({error}). Copy it again.") from None


def without_nul(text: str, name: str) -> str:
    """UTF-16 without a byte order mark often decodes as UTF-8, with a NUL beside each letter."""
    if "\0" in text:
        raise InputError(
            f"{name} has NUL characters. If it is text, name its encoding with --encoding, such as utf-16-le."
        )
    return text
