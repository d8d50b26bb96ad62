"""The schema of every Parquet, ORC or Arrow file. Spark would take one file's, and read nulls where others differ."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession
from pyspark.sql import types as T

from tfidf_spark.dataflow.frames import schema_of
from tfidf_spark.errors import InputError, input_errors_unwrapped, shortened
from tfidf_spark.reading.columnar.column_types import UUID, Unreadable, parts_of, spark_type
from tfidf_spark.reading.file_tasks import map_files
from tfidf_spark.reading.parts import Part
from tfidf_spark.reading.sources import InputFile, Source
from tfidf_spark.storage import LocalStorage, Storage

MOST_ON_DRIVER = 5000
"""Past so many files, tasks read the footers."""

_THREADS = 32
_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_UNKNOWN_TO_SPARK_3 = re.compile(r"\((Float16|Variant|Geometry|Geography)\b")


@dataclass(frozen=True)
class FileGroup:
    """Files with one schema."""

    files: list[InputFile]
    schema: T.StructType
    opens_in_spark: bool  # Some types make Spark's reader fail even if their columns are not read.


class _Footer:
    """An Arrow file's. The other formats add what Arrow's schema does not say about them."""

    details = ""

    def __init__(self, stream: IO[bytes]) -> None:
        self.arrow = open_arrow(stream).schema

    def fingerprint(self) -> str:
        """Equal for equal schemas, and far quicker to find than `schema`."""
        return hashlib.sha1(self.arrow.remove_metadata().serialize().to_pybytes() + self.details.encode()).hexdigest()

    def schema(self) -> T.StructType:
        return T.StructType([T.StructField(field.name, spark_type(field, self._corrected)) for field in self.arrow])

    def _corrected(self, leaf: pa.Field) -> T.DataType | None:
        return None

    def opens_in_spark(self, version: str) -> bool:
        return False


class _ParquetFooter(_Footer):
    def __init__(self, stream: IO[bytes]) -> None:
        self._metadata = metadata = pq.read_metadata(stream)
        self.arrow = metadata.schema.to_arrow_schema()
        # Arrow copies Spark's note of the schema into files whose columns have changed since.
        is_from_spark = (metadata.created_by or "").startswith("parquet-mr")
        self._declared = (metadata.metadata or {}).get(_SPARK_SCHEMA, b"").decode() if is_from_spark else ""
        self.details = str(metadata.schema).partition("\n")[2] + self._declared

    def schema(self) -> T.StructType:
        self._leaves = iter(self._metadata.schema)
        schema, declared = super().schema(), {}
        for field in json.loads(self._declared or "{}").get("fields", ()):
            with suppress(KeyError, ValueError, ImportError):  # Python does not know every type that the JVM does.
                declared[field["name"]] = T.StructField.fromJson(field).dataType
        return T.StructType([T.StructField(field.name, declared.get(field.name, field.dataType)) for field in schema])

    def _corrected(self, leaf: pa.Field) -> T.DataType | None:
        column = next(self._leaves)
        if column.physical_type == "INT96":
            return T.TimestampType()
        return {"UUID": UUID, "ENUM": T.StringType(), "JSON": T.StringType()}.get(column.logical_type.type)

    def opens_in_spark(self, version: str) -> bool:
        return not (version.startswith("3.") and _UNKNOWN_TO_SPARK_3.search(self.details))


class _OrcFooter(_Footer):
    def __init__(self, stream: IO[bytes]) -> None:
        self.arrow = open_orc(stream).schema

    def _corrected(self, leaf: pa.Field) -> T.DataType | None:
        declared = (leaf.metadata or {}).get(b"spark.sql.catalyst.type", b"").decode()
        if declared.startswith(("timestamp_ntz", "interval")):
            return T.StructField.fromJson({"name": "", "type": declared, "nullable": True, "metadata": {}}).dataType
        if pa.types.is_fixed_size_binary(leaf.type):  # This is ORC's CHAR.
            return T.StringType()
        return T.TimestampType() if pa.types.is_timestamp(leaf.type) else None

    def opens_in_spark(self, version: str) -> bool:
        has_zoned_timestamp = "tz=" in str(pa.struct(self.arrow))
        has_union = any(isinstance(part, Unreadable) for _, part in parts_of(self.schema()))
        return not has_union and not (version.startswith("3.") and has_zoned_timestamp)


_FOOTERS = {"parquet": _ParquetFooter, "orc": _OrcFooter, "arrow": _Footer}


def open_arrow(stream: Any, options: pa.ipc.IpcReadOptions | None = None) -> Any:
    """A reader for either form of Arrow's format: a file, or a stream."""
    is_file = stream.read(6) == b"ARROW1"
    stream.seek(0)
    return (pa.ipc.open_file if is_file else pa.ipc.open_stream)(stream, options=options)


def open_orc(stream: Any) -> Any:
    from pyarrow.orc import ORCFile  # Not every build of Arrow has it.

    return ORCFile(stream)


@contextmanager
def damage_reported(file: InputFile, format: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        cause = shortened(" ".join(str(error).split()), 200)
        raise InputError(f"Cannot read {file.name} as {format} ({cause}). Mend, unpack or remove it.") from None


def groups_by_schema(spark: SparkSession, source: Source) -> list[FileGroup]:
    """The source's files, grouped by their schemas."""
    read = partial(_read_footer, source.storage, source.format)
    is_local = isinstance(source.storage, LocalStorage)
    if is_local and len(source.files) > MOST_ON_DRIVER:
        fingerprints = _fingerprints_from_tasks(spark, source.files, read)
    else:  # Only the driver's Python can use the session's credentials. Its threads hide a store's latency.
        with ThreadPoolExecutor(1 if is_local else _THREADS) as pool:
            fingerprints = list(pool.map(lambda file: read(file).fingerprint(), source.files))
    alike = defaultdict(list)
    for file, fingerprint in zip(source.files, fingerprints, strict=True):
        alike[fingerprint].append(file)
    footers, version = ((files, read(files[0])) for files in alike.values()), spark.version
    return [FileGroup(files, footer.schema(), footer.opens_in_spark(version)) for files, footer in footers]


def _read_footer(storage: Storage, format: str, file: InputFile) -> _Footer:
    with damage_reported(file, format), storage.open(file.path) as stream:
        return _FOOTERS[format](stream)


def _fingerprints_from_tasks(
    spark: SparkSession, files: list[InputFile], read: Callable[[InputFile], _Footer]
) -> list[str]:
    def fingerprints(parts: Iterable[Part]) -> Iterator[pa.Table]:
        yield pa.Table.from_pylist([{"path": file.path, "value": read(file).fingerprint()} for file, _, _ in parts])

    schema = schema_of(path=T.StringType(), value=T.StringType())
    sizeless = [replace(file, size=0) for file in files]  # A large file's footer costs no more.
    with input_errors_unwrapped():
        found: dict[str, str] = dict(map_files(spark, LocalStorage(), sizeless, fingerprints, schema).collect())
    return [found[file.path] for file in files]
