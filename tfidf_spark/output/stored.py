"""A finished output or a saved model, checked against its manifest. This needs no Spark."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from tfidf_spark.errors import InputError
from tfidf_spark.output.manifest import MANIFEST, SUCCESS, Manifest
from tfidf_spark.storage import Entry, Storage, without_secrets

_FOOTERS_AT_ONCE = 16  # An object store takes long to answer, but answers many requests at once.


def data_files(files: Storage, table: str) -> list[Entry]:
    """The files of a table's folder that any Parquet reader would take."""
    return [entry for entry in files.children(table) if not entry.name.startswith((".", "_"))]


def find_damage(files: Storage, path: str, manifest: Manifest) -> str | None:
    """How the first table that differs from the manifest does so."""

    def rows_in(file: Entry) -> int | None:
        try:
            with files.open(file.path) as content:
                return int(pq.read_metadata(content).num_rows)
        except (OSError, pa.ArrowException):
            return None

    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
        for table in manifest.tables:
            found, expected = data_files(files, f"{path}/{table}"), manifest.rows_of(table)
            rows = list(pool.map(rows_in, found))
            if not found:
                return f"{table}/ has no file"
            if None in rows:
                return f"{table}/{found[rows.index(None)].name} cannot be read as Parquet"
            if expected not in (None, total := sum(filter(None, rows))):
                return f"{table}/ has {total:,} rows, where {expected:,} were written"
    return None


@dataclass(frozen=True)
class StoredRun:
    """An output, as it was when it was opened."""

    files: Storage
    path: str
    manifest: Manifest
    listing: list[Entry]

    @classmethod
    def open(cls, files: Storage, path: str) -> Self:
        """The output in a folder, if it is finished and whole."""
        listing, content = _listing(files, path), None
        if {MANIFEST, SUCCESS} <= {entry.path.removeprefix(f"{path}/") for entry in listing}:
            with files.open(f"{path}/{MANIFEST}") as file:
                content = file.read()
        run = cls(files, path, Manifest.parse(content, path), listing)
        with run.unchanged():
            if damage := find_damage(files, path, run.manifest):
                raise InputError(f"{without_secrets(path)} is damaged: {damage}. Restore it, or run its job again.")
        return run

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Read the output inside this. If it was replaced meanwhile, that is the error, whatever else went wrong."""
        try:
            yield
        except Exception:
            self._require_same_files()
            raise
        self._require_same_files()

    def _require_same_files(self) -> None:
        if _listing(self.files, self.path) != self.listing:
            raise InputError(f"{without_secrets(self.path)} was changed while it was being read. Try again.") from None


def _listing(files: Storage, path: str) -> list[Entry]:
    """The files that matter, with their sizes and times."""
    top = files.children(path)
    tables = (file for entry in top if entry.is_folder for file in data_files(files, entry.path))
    return [*(entry for entry in top if entry.name in (MANIFEST, SUCCESS)), *tables]
