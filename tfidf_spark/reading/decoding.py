"""A file's bytes as text. Damage and a wrong encoding stop the run, whatever `--on-bad-row` says."""

import io
from bz2 import BZ2File
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from lzma import LZMAFile
from typing import IO, Any, TextIO

from xopen import xopen

from tfidf_spark.errors import InputError
from tfidf_spark.reading.records import without_compression

_CHUNK_BYTES = 1 << 16


class ChunkStream(io.RawIOBase):
    """Chunks of bytes as a file to read."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._current = iter(chunks), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._current.readinto(buffer)) and (chunk := next(self._chunks, None)) is not None:
            self._current = io.BytesIO(chunk)
        return count


def _decompressed(stream: Any, name: str) -> Iterator[bytes]:
    """A decompressor's output. Each library has its own exceptions for damage, so any from a read counts as such."""
    if isinstance(stream, BZ2File | LZMAFile):
        # Python takes a later stream whose start is damaged for the end of the file, and has no public switch.
        stream._buffer.raw._trailing_error = ()  # type: ignore[union-attr]
    try:
        while chunk := stream.read(_CHUNK_BYTES):
            yield chunk
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{name} is damaged or cut short ({error}). Copy it again.") from None


@contextmanager
def decoded(raw: IO[bytes], name: str, encoding: str, is_start: bool = True) -> Iterator[TextIO]:
    """A file's text, with its line ends as they are. Only its start can have a sign of compression, or a BOM."""
    ending = name[len(without_compression(name)) + 1 :].lower().removesuffix("d")
    with xopen(raw, "rb", threads=0, format=ending or None) if is_start else nullcontext(raw) as opened:
        stream = opened if opened is raw else io.BufferedReader(ChunkStream(_decompressed(opened, name)))
        text = io.TextIOWrapper(stream, "utf-8-sig" if is_start and encoding == "utf-8" else encoding, newline="")
        try:
            yield text
        except UnicodeError as error:
            # Damage gives such bytes too, and may show only in the checksum at the end.
            while opened is not raw and stream.read(_CHUNK_BYTES):
                pass
            near: object = error
            if isinstance(error, UnicodeDecodeError):
                near = error.object[max(0, error.start - 20) : error.end + 10]
            raise InputError(
                f"{name} is not valid {encoding} (near {near!r}). "
                "Name its encoding with --encoding, such as windows-1252, utf-16 or utf-16-le."
            ) from None


def without_nul(text: str, name: str) -> str:
    """UTF-16 without a byte order mark often decodes as UTF-8, with a NUL beside each letter."""
    if "\0" in text:
        raise InputError(
            f"{name} has NUL characters. If it is text, name its encoding with --encoding, such as utf-16-le."
        )
    return text
