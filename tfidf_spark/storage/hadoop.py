"""Any other file system, through its Hadoop connector."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import IO, Any

from py4j.protocol import Py4JJavaError

from tfidf_spark.storage.base import Entry, Storage, for_another_group, without_secrets
from tfidf_spark.storage.local import LocalStorage

ROOT = re.compile("[^:/]+:(//[^/]*)?")
_JAVA_ERRORS = {
    "FileNotFoundException": FileNotFoundError,
    "FileAlreadyExistsException": FileExistsError,
    "AccessControlException": PermissionError,
    "AccessDeniedException": PermissionError,
}
_OBJECT_STORES = ("s3", "s3a", "s3n", "gs", "wasb", "wasbs", "oss", "cosn", "obs")


@contextmanager
def _os_errors() -> Iterator[None]:
    """Raise Hadoop's errors as the local disk's are."""
    try:
        yield
    except Py4JJavaError as error:
        kind = _JAVA_ERRORS.get(error.java_exception.getClass().getSimpleName(), OSError)
        raise kind(without_secrets(error.java_exception.toString().splitlines()[0])) from None


class _HadoopFile(io.RawIOBase):
    def __init__(self, stream: Any, size: int) -> None:
        self._stream, self._size, self._position = stream, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    @_os_errors()
    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:  # Hadoop refuses to seek past the end.
            return 0
        self._stream.seek(self._position)
        content = self._stream.readNBytes(min(len(buffer), 8 << 20))
        memoryview(buffer).cast("B")[: len(content)] = content
        self._position += len(content)
        return len(content)

    @_os_errors()
    def close(self) -> None:
        if not self.closed:
            super().close()
            self._stream.close()


class HadoopStorage(Storage):
    """A Hadoop file system, with the session's own credentials and settings."""

    def __init__(self, system: Any, jvm: Any) -> None:
        self._system, self._java_path = system, jvm.org.apache.hadoop.fs.Path
        self._permission = jvm.org.apache.hadoop.fs.permission.FsPermission
        self.renames_by_copying = system.getUri().getScheme() in _OBJECT_STORES

    def uri(self, path: str) -> str:
        return with_root_slash(path)

    def _path(self, path: str) -> Any:
        return self._java_path(self.uri(path))

    def status(self, path: str) -> Entry | None:
        with suppress(FileNotFoundError), _os_errors():
            return self._entry(self._system.getFileStatus(self._path(path)), path)
        return None

    def children(self, path: str) -> list[Entry]:
        with suppress(FileNotFoundError), _os_errors():
            if (found := self.status(path)) and found.is_folder:
                listing = self._system.listStatus(self._path(path))
                return sorted(self._entry(each, f"{path}/{each.getPath().getName()}") for each in listing)
        return []

    def _entry(self, status: Any, path: str) -> Entry:
        if not (is_folder := status.isDirectory()) and status.isSymlink():  # ViewFS lists its mount points as links.
            status = self._system.getFileStatus(self._path(path))
            is_folder = status.isDirectory()
        return Entry(path, is_folder, status.getLen(), status.getModificationTime() / 1000)

    @_os_errors()
    def open(self, path: str) -> IO[bytes]:
        file = self._path(path)
        if ":" in path.rpartition("/")[2] and (target := self._system.resolvePath(file).toUri()).getScheme() == "file":
            return LocalStorage().open(target.getPath())  # `_colon_options` says why.
        size = self._system.getFileStatus(file).getLen()
        return io.BufferedReader(_HadoopFile(self._system.open(file), size))

    @_os_errors()
    def make_folder(self, path: str) -> None:
        self._system.mkdirs(self._path(path))

    @_os_errors()
    def make_folder_like(self, path: str, model: str) -> None:
        system, folder = self._system, self._path(path)
        if not system.hasPathCapability(folder, "fs.capability.paths.permissions"):
            return
        wanted = system.getFileStatus(self._path(model))
        system.mkdirs(folder, self._permission("700"))
        for owner, group in ((None, wanted.getGroup()), (wanted.getOwner(), None)):
            with suppress(Py4JJavaError):
                system.setOwner(folder, owner, group)
        made, mode = system.getFileStatus(folder), wanted.getPermission().toShort()
        if made.hasAcl():  # The parent's default ACL must not add to the model's.
            system.removeAcl(folder)
            system.setPermission(folder, self._permission("700"))
        if wanted.hasAcl():
            system.modifyAclEntries(folder, system.getAclStatus(self._path(model)).getEntries())
        mode = mode if made.getGroup() == wanted.getGroup() else for_another_group(mode)
        system.setPermission(folder, self._permission(f"{mode & 0o1777:03o}"))

    @_os_errors()
    def write(self, path: str, content: bytes = b"") -> None:
        with closing(self._system.create(self._path(path), True)) as stream:
            stream.write(bytearray(content))

    def touch(self, path: str) -> None:
        self.write(path, self.read(path))  # Object stores cannot set a time.

    @_os_errors()
    def move(self, source: str, target: str) -> None:
        self._system.mkdirs(self._path(target).getParent())
        # Onto an existing folder, Hadoop would nest the source inside it.
        if self.status(target) or not self._system.rename(self._path(source), self._path(target)):
            raise OSError(f"could not rename {without_secrets(source)} to {without_secrets(target)}")

    @_os_errors()
    def delete(self, path: str) -> None:
        self._system.delete(self._path(path), True)

    def delete_if_empty(self, path: str) -> None:
        with suppress(Py4JJavaError):
            self._system.delete(self._path(path), False)


def with_root_slash(path: str) -> str:
    """Hadoop takes `s3a://bucket`, with no slash, for the user's home folder in it."""
    return path + "/" if ROOT.fullmatch(path) else path
