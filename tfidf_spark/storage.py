"""Files by URI: the local disk directly, and anything else through its own Hadoop file system."""

import io
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from stat import S_IMODE, S_ISDIR
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from py4j.protocol import Py4JJavaError

from tfidf_spark.errors import InputError

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession

WILDCARD = re.compile(r"[*?\[{]")
_GLOB_SYNTAX = re.compile(r"[\\*?\[\]{}]")
_SCHEME = re.compile("[a-zA-Z][a-zA-Z0-9+.-]+:/")
_ROOT = re.compile("[^:/]+:(//[^/]*)?")
_JAVA_ERRORS = {
    "FileNotFoundException": FileNotFoundError,
    "FileAlreadyExistsException": FileExistsError,
    "AccessControlException": PermissionError,
    "AccessDeniedException": PermissionError,
}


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
    def open(self, path: str) -> IO[bytes]:
        """A file to read, and to seek in."""

    @abstractmethod
    def make_folder(self, path: str) -> None:
        """Make a folder and those above it, unless it is there."""

    @abstractmethod
    def make_folder_like(self, path: str, model: str) -> None:
        """Make or alter a folder to have the mode, group, ACLs and, where allowed, owner of another, or less."""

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

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    def real(self, path: str) -> str:
        """The path with its links followed."""
        return path

    def files(self, path: str) -> Iterator[Entry]:
        """Every file below a folder."""
        for entry in self.children(path):
            yield from self.files(entry.path) if entry.is_folder else [entry]

    def matches(self, pattern: str) -> list[Entry]:
        """What a glob matches. Hadoop's own matching fails at a colon and lacks `**`; Python's lacks `{a,b}`."""
        if choice := re.search(r"\{([^{}]*)\}", pattern):
            patterns = (pattern[: choice.start()] + each + pattern[choice.end() :] for each in choice[1].split(","))
            return sorted({entry for each in patterns for entry in self.matches(each)})
        if not (wildcard := WILDCARD.search(pattern)):
            return list(filter(None, [self.status(pattern)]))
        folder = pattern[: wildcard.start()].rpartition("/")[0]
        return sorted(set(self._matches_below(folder or "/", pattern[len(folder) + 1 :].split("/"))))

    def _matches_below(self, folder: str, parts: list[str]) -> Iterator[Entry]:
        first, rest = parts[0].replace("[^", "[!"), parts[1:]
        if first == "**" and rest:
            yield from self._matches_below(folder, rest)
            rest = parts
        for child in self.children(folder):
            if fnmatchcase(child.name, first):
                yield from self._matches_below(child.path, rest) if rest else [child]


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
            return list(filter(None, map(self.status, sorted(map(str, Path(path).iterdir())))))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def open(self, path: str) -> IO[bytes]:
        return Path(path).open("rb")

    def make_folder(self, path: str) -> None:
        Path(path).mkdir(parents=True, exist_ok=True)

    def make_folder_like(self, path: str, model: str) -> None:
        folder, wanted = Path(path), Path(model).stat()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        for owner, group in ((-1, wanted.st_gid), (wanted.st_uid, -1)):
            with suppress(OSError):
                os.chown(path, owner, group)
        # Linux keeps ACLs in extended attributes. The parent's default ACL must not add to the model's.
        for inherited in ("system.posix_acl_access", "system.posix_acl_default"):
            with suppress(OSError, AttributeError):
                os.removexattr(path, inherited)
        shutil.copystat(model, path)
        os.utime(path)
        if folder.stat().st_gid != wanted.st_gid:
            folder.chmod(_for_another_group(S_IMODE(wanted.st_mode)))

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


def _for_another_group(mode: int) -> int:
    """Where the model's group cannot be given, the group and all others get only the rights that both had."""
    shared = mode >> 3 & mode & 0o7
    return mode & ~0o77 | shared << 3 | shared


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

    def uri(self, path: str) -> str:
        return _with_root_slash(path)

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
            return LocalStorage().open(target.getPath())  # A local mount: see `_colon_options`.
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
        mode = mode if made.getGroup() == wanted.getGroup() else _for_another_group(mode)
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


def _with_root_slash(path: str) -> str:
    """Hadoop takes `s3a://bucket`, with no slash, for the user's home folder in it."""
    return path + "/" if _ROOT.fullmatch(path) else path


def _colon_options(paths: Iterable[str]) -> dict[str, str]:
    """Hadoop cannot name the checksum file of a local file that has a colon in its name."""
    unchecked = {"fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem", "fs.file.impl.disable.cache": "true"}
    unchecked["fs.viewfs.impl.disable.cache"] = "true"  # A cached ViewFS would keep its checking file system.
    return unchecked if any(":" in path.rpartition("/")[2] for path in paths) else {}


def load_paths(reader: "DataFrameReader", paths: list[str], *columns: "Column | str") -> "DataFrame":
    """These columns, or else all, of exactly these files or folders, whatever characters their URIs have."""
    reader = reader.options(**_colon_options(paths))
    # Spark takes a path with a bracket or star for a glob, even when it is escaped, and a glob fails at a colon.
    alone = {path for path in paths if _GLOB_SYNTAX.search(path) and ":" in _ROOT.sub("", path, count=1)}
    escaped = [_GLOB_SYNTAX.sub(r"\\\g<0>", path) for path in paths if path not in alone]
    frames = [reader.load(escaped)] if escaped else []
    # Only this private option turns globs off. Spark then reads all paths again for each that looks like a glob.
    frames += [reader.option("__globPaths__", "false").load(path) for path in sorted(alone)]
    return reduce(lambda left, right: left.unionByName(right), (frame.select(*columns or "*") for frame in frames))


def locate(location: str | os.PathLike[str], spark: "SparkSession | None" = None) -> tuple[Storage, str]:
    """The file system of a path or URI, and the absolute path. With no scheme, Spark's default applies."""
    location = os.fspath(location)
    if spark is not None and "connect" not in type(spark).__module__:
        # PySpark has no public way to list, move or open files with the session's credentials.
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
            qualified = system.makeQualified(hadoop_path(_with_root_slash(location))).toString()
            return HadoopStorage(system, classic._jvm), qualified.rstrip("/")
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
