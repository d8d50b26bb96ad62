"""A file system that Arrow opens with the credentials in the environment, for a process that has no JVM."""

import re
from contextlib import suppress
from typing import IO, cast

import pyarrow as pa
from pyarrow import fs

from tfidf_spark.errors import InputError
from tfidf_spark.storage.base import Entry, Storage, without_secrets

_PARTS = re.compile(r"([^:]+://[^/?]*)(.*?)/*(\?\w+=.*)?", re.DOTALL)


def locate_with_arrow(uri: str) -> tuple[Storage, str]:
    """A URI's file system, and the URI without the query that sets that up."""
    try:
        root, path, query = cast(re.Match[str], _PARTS.fullmatch(uri)).groups("")
        system, base = fs.FileSystem.from_uri(re.sub("^s3[an]:", "s3:", root) + query)
    except (AttributeError, OSError, pa.ArrowException) as error:
        raise InputError(without_secrets(f"Cannot open {uri} without a JVM ({error}). Use a local folder.")) from None
    return ArrowStorage(system, root, base.rstrip("/")), root + path


class ArrowStorage(Storage):
    """Paths are URIs that start with `root`, which Arrow calls `base`."""

    renames_by_copying = True

    def __init__(self, system: fs.FileSystem, root: str, base: str) -> None:
        self._system, self._root, self._base = system, root, base

    def _own(self, path: str) -> str:
        return self._base + path.removeprefix(self._root)

    def _entry(self, found: fs.FileInfo) -> Entry:
        path = self._root + found.path.removeprefix(self._base)
        return Entry(path, not found.is_file, found.size or 0, (found.mtime_ns or 0) / 1e9)

    def uri(self, path: str) -> str:
        return f"{path}/" if path == self._root else path

    def status(self, path: str) -> Entry | None:
        found = self._system.get_file_info(self._own(path))
        return None if found.type == fs.FileType.NotFound else self._entry(found)

    def children(self, path: str) -> list[Entry]:
        with suppress(NotADirectoryError):
            found = self._system.get_file_info(fs.FileSelector(self._own(path), allow_not_found=True))
            return sorted(map(self._entry, found))
        return []

    def open(self, path: str) -> IO[bytes]:
        return cast(IO[bytes], self._system.open_input_file(self._own(path)))

    def make_folder(self, path: str) -> None:
        self._system.create_dir(self._own(path))

    def make_folder_like(self, path: str, model: str) -> None:
        if self._system.type_name not in ("s3", "gcs"):  # These have no permissions for folders.
            raise InputError(f"The permissions of {without_secrets(model)} cannot be kept. Choose a new OUTPUT.")

    def write(self, path: str, content: bytes = b"") -> None:
        with self._system.open_output_stream(self._own(path), compression=None) as file:
            file.write(content)

    def touch(self, path: str) -> None:
        self.write(path, self.read(path))  # Object stores cannot set a time.

    def move(self, source: str, target: str) -> None:
        if (found := self.status(source)) and not found.is_folder:
            self._system.move(self._own(source), self._own(target))
            return
        for file in list(self.files(source)):
            self._system.move(self._own(file.path), self._own(target + file.path.removeprefix(source)))
        self.delete(source)

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            if found := self.status(path):
                (self._system.delete_dir if found.is_folder else self._system.delete_file)(self._own(path))

    def delete_if_empty(self, path: str) -> None:
        """Arrow deletes a folder only with all that it holds, which another run may be adding to. So it stays."""
