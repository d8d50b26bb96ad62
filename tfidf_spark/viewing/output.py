"""A finished output, read by Arrow a batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tfidf_spark.errors import InputError
from tfidf_spark.output.manifest import Manifest
from tfidf_spark.output.stored import StoredRun, data_files
from tfidf_spark.storage import locate, without_secrets

_BATCH_ROWS = 8192


@contextmanager
def open_output(location: str) -> Iterator["Output"]:
    """A local folder, or a URI that Arrow can open. What is read from it holds only if the context ends well."""
    try:
        run = StoredRun.open(*locate(location))
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot open {without_secrets(location)}: {error}. Copy it to a local folder.") from None
    with run.unchanged():
        yield Output(run)


@dataclass(frozen=True)
class Output:
    """The tables of a stored run."""

    run: StoredRun

    @property
    def manifest(self) -> Manifest:
        return self.run.manifest

    def files(self, table: str) -> Iterator[pq.ParquetFile]:
        for entry in data_files(self.run.files, f"{self.run.path}/{table}"):
            with self.run.files.open(entry.path) as content:
                yield pq.ParquetFile(content, buffer_size=1 << 20, pre_buffer=False)

    def batches(self, table: str, columns: list[str]) -> Iterator[pa.RecordBatch]:
        for file in self.files(table):
            yield from file.iter_batches(_BATCH_ROWS, columns=columns)

    def rows(self, table: str, key: str, values: list[Any], columns: list[str] | None = None) -> list[dict[str, Any]]:
        """The rows whose key is one of these values. Only row groups that have one are read past the key."""
        found: list[dict[str, Any]] = []
        for file in self.files(table):
            wanted = pa.array(values).cast(file.schema_arrow.field(key).type)
            for group in range(file.num_row_groups):
                places = pc.indices_nonzero(pc.is_in(file.read_row_group(group, [key])[key], wanted))
                batches = file.iter_batches(_BATCH_ROWS, [group], columns)
                left = len(places)
                while left:
                    batch = next(batches)
                    rows = batch.filter(pc.is_in(batch[key], wanted)).to_pylist()
                    found, left = found + rows, left - len(rows)
        return found

    def schema(self, table: str) -> pa.Schema:
        return next(self.files(table)).schema_arrow

    def kept(self, table: str) -> list[str]:
        """The kept columns of a table of vectors."""
        return [name for name in self.schema(table).names if name not in ("id", "indices", "values")]
