"""A finished output, read by Arrow a batch at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import fs

from tfidf_spark.errors import InputError
from tfidf_spark.output.manifest import MANIFEST, SUCCESS, Manifest
from tfidf_spark.storage import locate, without_secrets

_BATCH_ROWS = 8192


@dataclass(frozen=True)
class Output:
    system: fs.FileSystem
    path: str
    manifest: Manifest

    @classmethod
    def open(cls, location: str) -> "Output":
        """A local folder, or a URI that Arrow can open with the credentials in the environment."""
        try:
            if "://" in location and not location.startswith("file:"):
                system, path = fs.FileSystem.from_uri(re.sub("^s3[an]:", "s3:", location.rstrip("/")))
            else:
                system, path = fs.LocalFileSystem(), locate(location)[1]
            is_whole = all(found.is_file for found in system.get_file_info([f"{path}/{MANIFEST}", f"{path}/{SUCCESS}"]))
            content = system.open_input_stream(f"{path}/{MANIFEST}").read() if is_whole else None
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"Cannot open {without_secrets(location)}: {error}. Copy it to a local folder.") from None
        return cls(system, path, Manifest.parse(content, location))

    def files(self, table: str) -> Iterator[pq.ParquetFile]:
        found = self.system.get_file_info(fs.FileSelector(f"{self.path}/{table}"))
        for path in sorted(each.path for each in found if each.base_name.startswith("part-")):
            with pq.ParquetFile(self.system.open_input_file(path), buffer_size=1 << 20, pre_buffer=False) as file:
                yield file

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
