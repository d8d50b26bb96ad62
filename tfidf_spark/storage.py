"""Files by URI: the local disk directly, and anything else through its own Hadoop file system."""

import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, suppress
from glob import glob
from pathlib import Path
from stat import S_ISDIR
from typing import TYPE_CHECKING, Any, NamedTuple

from py4j.protocol import Py4JJavaError

from tfidf_spark.errors import InputError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SCHEME = re.compile("[a-zA-Z][a-zA-Z0-9+.-]+:/")


class Entry(NamedTuple):
    """A file or folder."""

    path: str
    is_folder: bool
    size: int
    modified: float

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Storage(ABC):
    """One file system. Paths are absolute, with `/` between their parts and none at the end."""

    @abstractmethod
    def uri(self, path: str) -> str:
        """The path as Spark writes to it."""

    @abstractmethod
    def status(self, path: str) -> Entry | None: ...

    @abstractmethod
    def children(self, path: str) -> list[Entry]:
        """What a folder holds; nothing if it does not exist."""

    @abstractmethod
    def matches(self, pattern: str) -> list[Entry]: ...

    @abstractmethod
    def read(self, path: str) -> bytes: ...

    @abstractmethod
    def write(self, path: str, content: bytes = b"") -> None:
        """Write a file, and make the folders above it."""

    @abstractmethod
    def touch(self, path: str) -> None:
        """Set an existing file's time to now."""

    @abstractmethod
    def move(self, source: str, target: str) -> None:
        """Rename to a path that does not exist, and make the folders above it."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file or a tree, if it is there."""

    @abstractmethod
    def delete_if_empty(self, path: str) -> None: ...

    def real(self, path: str) -> str:
        """The path with its links followed."""
        return path

    def files(self, path: str) -> Iterator[Entry]:
        """Every file below a folder."""
        for entry in self.children(path):
            yield from self.files(entry.path) if entry.is_folder else [entry]


class LocalStorage(Storage):
    """The local disk, which needs no JVM."""

    def uri(self, path: str) -> str:
        return f"file:{path}"

    def real(self, path: str) -> str:
        return os.path.realpath(path)

    def status(self, path: str) -> Entry | None:
        try:
            found = Path(path).stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return Entry(path, S_ISDIR(found.st_mode), found.st_size, found.st_mtime)

    def children(self, path: str) -> list[Entry]:
        try:
            return self._entries(sorted(map(str, Path(path).iterdir())))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def matches(self, pattern: str) -> list[Entry]:
        return self._entries(sorted(glob(pattern, recursive=True)))  # noqa: PTH207

    def _entries(self, paths: list[str]) -> list[Entry]:
        return list(filter(None, map(self.status, paths)))

    def read(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def write(self, path: str, content: bytes = b"") -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content)

    def touch(self, path: str) -> None:
        os.utime(path)

    def move(self, source: str, target: str) -> None:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        Path(source).rename(target)

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(path) if Path(path).is_dir() else Path(path).unlink()

    def delete_if_empty(self, path: str) -> None:
        with suppress(OSError):
            Path(path).rmdir()


class HadoopStorage(Storage):
    """A Hadoop file system, with the session's own credentials and settings."""

    def __init__(self, system: Any, jvm: Any) -> None:
        self._system, self._jvm, self._path = system, jvm, jvm.org.apache.hadoop.fs.Path

    def uri(self, path: str) -> str:
        return path

    def status(self, path: str) -> Entry | None:
        found = self._path(path)
        return self._entry(self._system.getFileStatus(found), path) if self._system.exists(found) else None

    def children(self, path: str) -> list[Entry]:
        if not (found := self.status(path)) or not found.is_folder:
            return []
        listing = self._system.listStatus(self._path(path))
        return sorted(self._entry(each, f"{path}/{each.getPath().getName()}") for each in listing)

    def matches(self, pattern: str) -> list[Entry]:
        found = self._system.globStatus(self._path(pattern)) or []
        return sorted(self._entry(each, each.getPath().toString()) for each in found)

    @staticmethod
    def _entry(status: Any, path: str) -> Entry:
        return Entry(path, status.isDirectory(), status.getLen(), status.getModificationTime() / 1000)

    def read(self, path: str) -> bytes:
        with closing(self._system.open(self._path(path))) as stream:
            return bytes(self._jvm.org.apache.commons.io.IOUtils.toByteArray(stream))

    def write(self, path: str, content: bytes = b"") -> None:
        with closing(self._system.create(self._path(path), True)) as stream:
            stream.write(bytearray(content))

    def touch(self, path: str) -> None:
        self.write(path, self.read(path))  # Object stores cannot set a time.

    def move(self, source: str, target: str) -> None:
        self._system.mkdirs(self._path(target).getParent())
        # Onto an existing folder, Hadoop would nest the source inside it.
        if self.status(target) or not self._system.rename(self._path(source), self._path(target)):
            raise OSError(f"could not rename {without_secrets(source)} to {without_secrets(target)}")

    def delete(self, path: str) -> None:
        self._system.delete(self._path(path), True)

    def delete_if_empty(self, path: str) -> None:
        with suppress(Py4JJavaError):
            self._system.delete(self._path(path), False)


def locate(location: str | os.PathLike[str], spark: "SparkSession | None" = None) -> tuple[Storage, str]:
    """The file system of a path or URI, and the absolute path. With no scheme, Spark's default applies."""
    location = os.fspath(location)
    if spark is not None and "connect" not in type(spark).__module__:
        classic: Any = spark
        hadoop_path, conf = (
            classic._jvm.org.apache.hadoop.fs.Path,
            classic._jsparkSession.sessionState().newHadoopConf(),
        )
        try:
            system = hadoop_path(location if _SCHEME.match(location) else ".").getFileSystem(conf)
        except Py4JJavaError as error:
            cause = without_secrets(str(error.java_exception.getMessage()))
            raise InputError(f"Spark cannot open {without_secrets(location)} ({cause}). Add its connector.") from None
        if system.getUri().getScheme() != "file":
            return HadoopStorage(system, classic._jvm), system.makeQualified(hadoop_path(location)).toString()
    if _SCHEME.match(location) and not location.startswith("file:"):
        raise InputError(f"{without_secrets(location)} needs a Spark session with a JVM. Use a local path.")
    # A link keeps its own name, which may be all that tells its format.
    path = Path(re.sub("^file:(//(localhost)?)?", "", location)).expanduser()
    return LocalStorage(), str(path.parent.resolve() / path.name if path.name != ".." else path.resolve())


def read_utf8(path: str) -> str:
    """A small local file that the user wrote."""
    try:
        return Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 (byte {error.start:,}). Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def without_secrets(text: str) -> str:
    """Text with the passwords and query strings of its URIs blanked out."""
    text = re.sub(r"(?<=://)[^\s/:@]*:\S*@|(?<=:thin:)\S+@", "***@", text)
    return re.sub(r"(\b[a-zA-Z][a-zA-Z0-9+.-]+:/[^\s?;]*[?;])\S*=\S*", r"\1***", text)
