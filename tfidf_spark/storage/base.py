"""What the job asks of a file system."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import IO, NamedTuple

WILDCARD = re.compile(r"[*?\[{]")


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

    renames_by_copying = False
    """Whether this is an object store, where a rename takes as long as a copy and can stop halfway."""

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


def for_another_group(mode: int) -> int:
    """Where the model's group cannot be given, the group and all others get only the rights that both had."""
    shared = mode >> 3 & mode & 0o7
    return mode & ~0o77 | shared << 3 | shared


def without_secrets(text: str) -> str:
    """Text with the passwords and query strings of its URIs blanked out."""
    text = re.sub(r"(?<=://)[^\s/:@]*:\S*@|(?<=:thin:)\S+@", "***@", text)
    return re.sub(r"(\b[a-zA-Z][a-zA-Z0-9+.-]+:/[^\s?;]*[?;])\S*=\S*", r"\1***", text)
