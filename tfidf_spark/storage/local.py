"""The local disk."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from stat import S_IMODE, S_ISDIR
from typing import IO

from tfidf_spark.errors import InputError
from tfidf_spark.storage.base import Entry, Storage, for_another_group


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
            folder.chmod(for_another_group(S_IMODE(wanted.st_mode)))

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


def read_utf8(path: str) -> str:
    """A small local file that the user wrote."""
    try:
        return Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 (byte {error.start:,}). Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
