"""Parquet that tasks write and read themselves, where Spark runs on one machine.

Arrow moves a table several times as fast as the JVM, which handles each row by itself.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema

from tfidf_spark.kernels.arrays import rebatch, whole
from tfidf_spark.stages.frames import (
    Batches,
    Work,
    frame_from_tasks,
    map_tables,
    read_parquet,
    schema_of,
    summed,
    union_of,
)

_ROW_GROUP_BYTES, _BATCH_BYTES = 32 << 20, 4 << 20
_PLAIN = (T.IntegralType, T.FloatType, T.DoubleType, T.BinaryType, T.BooleanType, T.DateType)


def writing(folder: Path, part: int, convert: Callable[[pa.Table], pa.Table] = pa.table) -> Work:
    """A step that passes a task's rows on, and writes them to a file that a second attempt would replace."""
    folder.mkdir(parents=True, exist_ok=True)

    def write(batches: Batches) -> Iterator[pa.Table]:
        task = TaskContext.get().partitionId()  # type: ignore[union-attr]
        path = folder / f"part-{task:05}-{part}.snappy.parquet"
        with ExitStack() as stack:
            writer = None
            for table in rebatch(batches, _ROW_GROUP_BYTES):
                stored = convert(table)
                writer = writer or stack.enter_context(_writer(path, stored.schema))
                writer.write_table(stored)
                yield table

    return write


def _writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    # Trying a dictionary on values that seldom repeat is a good part of the time to write them.
    varied = ("neighbor_id", "score") if "neighbor_id" in schema.names else ("id", "indices", "values")
    repeating = [name for name in schema.names if name not in varied]
    return pq.ParquetWriter(
        path, schema, use_dictionary=repeating, write_statistics=["id", "score"], store_schema=False
    )


def write_parts(folder: Path, parts: list[DataFrame]) -> int:
    """Write these frames as one table, and count its rows."""

    def counted(part: int, frame: DataFrame) -> DataFrame:
        write, schema = writing(folder, part), schema_of(rows=T.LongType())
        return map_tables(frame, lambda batches: [pa.table({"rows": [sum(map(len, write(batches)))]})], schema)

    return summed(union_of(counted(*part) for part in enumerate(parts)))["rows"]


def read_written(spark: SparkSession, folder: Path, schema: T.StructType) -> DataFrame:
    """A table that the tasks have written. If it has no row, it now gets a file that holds its schema."""
    if not _files_in(folder):
        read_parquet(spark, f"file:{folder}", schema).write.mode("append").parquet(f"file:{folder}")
    return read_parquet(spark, f"file:{folder}", schema)


def is_plain(kind: T.DataType) -> bool:
    """Whether Spark and Arrow read this type alike from Parquet, whichever of them wrote it."""
    if isinstance(kind, T.StructType):
        return all(is_plain(field.dataType) for field in kind)
    if isinstance(kind, T.ArrayType):
        return is_plain(kind.elementType)
    return isinstance(kind, _PLAIN) or kind == T.StringType()


@dataclass(frozen=True)
class Folder:
    """Some columns of a table, for tasks to read."""

    path: Path
    schema: pa.Schema
    lookup: Callable[[], pa.Table] | None = None  # Gives ids, and columns that go to the rows with those ids.
    steps: tuple[Callable[[pa.Table], pa.Table], ...] = ()  # What is then done to each piece of a share.

    @classmethod
    def of(cls, path: Path | None, schema: T.StructType) -> "Folder | None":
        """These columns of the table in a folder, unless only Spark should read them."""
        return cls(path, to_arrow_schema(schema)) if path and is_plain(schema) else None

    def select(self, *columns: str) -> "Folder":
        return replace(self, schema=pa.schema(map(self.schema.field, columns)))

    def then(self, step: Callable[[pa.Table], pa.Table]) -> "Folder":
        return replace(self, steps=(*self.steps, step))

    def read(self, columns: list[str], where: pc.Expression | None = None) -> pa.Table:
        """These columns, as they are stored, of all the rows that meet a condition."""
        options = {"schema": self.schema, "partitioning": None, "use_threads": False}
        return pq.read_table(_files_in(self.path), columns=columns, filters=where, **options)

    def share(self, number: int, shares: int) -> Iterator[pa.Table]:
        """One of so many runs of rows, of about equal bytes, that make up the table. It comes in small pieces."""
        spans = list(_spans(_files_in(self.path), number, shares))
        tables = (table.cast(self.schema) for span in spans for table in span.read(self.schema.names))
        for table in _with_columns(tables, spans, self.lookup()) if self.lookup else tables:
            yield reduce(lambda result, step: step(result), self.steps, table)

    def frame(self, spark: SparkSession, tasks: int, schema: T.StructType) -> DataFrame:
        """The same rows for Spark. A step of `map_tables` takes them without the JVM."""
        return frame_from_tasks(spark, lambda number: self.share(number, tasks), tasks, schema)


def _with_columns(tables: Iterator[pa.Table], spans: list["_Span"], found: pa.Table) -> Iterator[pa.Table]:
    own = [whole(table["id"]) for span in spans for table in span.read(["id"])]
    # All at once, since each call builds its hash table anew.
    places = whole(pc.index_in(pa.chunked_array(own, found["id"].type), found["id"]))
    found = found.drop_columns("id").combine_chunks()
    for table in tables:
        more, places = found.take(places[: len(table)]), places[len(table) :]
        yield pa.table([*table.columns, *more.columns], [*table.column_names, *more.column_names])


@dataclass(frozen=True)
class _Span:
    """A run of rows in one row group."""

    path: Path
    group: int
    start: int
    end: int
    step: int  # Rows to read at a time.

    def read(self, columns: list[str]) -> Iterator[pa.Table]:
        with pq.ParquetFile(self.path) as file:
            at = 0
            for batch in file.iter_batches(self.step, [self.group], columns, use_threads=False):
                if at + len(batch) > self.start:
                    yield pa.table(batch[max(self.start - at, 0) : self.end - at])
                at += len(batch)
                if at >= self.end:
                    break


def _spans(files: list[Path], number: int, shares: int) -> Iterator[_Span]:
    groups = [
        (path, at, footer.row_group(at).num_rows, footer.row_group(at).total_byte_size)
        for path, footer in zip(files, map(pq.read_metadata, files), strict=True)
        for at in range(footer.num_row_groups)
    ]
    # A row counts for something too, however well it is encoded.
    sizes = [size + 32 * rows + 1 for _, _, rows, size in groups]
    cuts, before = [sum(sizes) * each // shares for each in (number, number + 1)], 0
    for (path, at, rows, _), size in zip(groups, sizes, strict=True):
        # In whole numbers, so that one share ends just where the next starts.
        start, end = (min(max((cut - before) * rows // size, 0), rows) for cut in cuts)
        before += size
        if start < end:
            yield _Span(path, at, start, end, max(1, _BATCH_BYTES * rows // size))


def _files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "_")))
