"""What a task reads: a whole file, or some whole lines of one."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from tfidf_spark.errors import InputError
from tfidf_spark.reading.decoding import ChunkStream
from tfidf_spark.reading.sources import InputFile

LARGE_BYTES = 16 << 20
"""Past this size, a file is not held in one piece, and is worth sharing among tasks."""

_CHUNK_BYTES = 1 << 20


class Part(NamedTuple):
    """A file's bytes, which can be read once."""

    file: InputFile
    chunks: Iterable[bytes] | None = None  # A whole file on the task's own disk has none.
    start: int | None = None  # It starts about here in the file, if that was cut.

    def open(self) -> IO[bytes]:
        return _open(self.file) if self.chunks is None else io.BufferedReader(ChunkStream(self.chunks))


def local_lines(file: InputFile, start: int, end: int) -> Iterator[bytes]:
    """The bytes of the lines that start in this range of a local file."""
    with _open(file) as stream:
        end, start = _line_start(stream, end), _line_start(stream, start)
        stream.seek(start)
        for at in range(start, end, _CHUNK_BYTES):
            yield stream.read(min(_CHUNK_BYTES, end - at))


def _line_start(stream: IO[bytes], offset: int) -> int:
    """Where the first line starts that does not start before this offset."""
    if not offset:
        return 0
    stream.seek(offset - 1)
    while (chunk := stream.readline(_CHUNK_BYTES)) and not chunk.endswith(b"\n"):
        pass
    return stream.tell()


def _open(file: InputFile) -> IO[bytes]:
    try:
        return Path(file.path).open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {file.name}: {error.strerror}. Every executor must be able to.") from None
