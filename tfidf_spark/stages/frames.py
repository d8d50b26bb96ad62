"""What all stages do with DataFrames: keep them, run kernels over them, and size their partitions."""

import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any
from weakref import WeakKeyDictionary

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import BinaryType, DataType, StructField, StructType

from tfidf_spark.errors import input_errors_unwrapped

SCRATCH_DIR = "spark.tfidf.scratchDir"
"""The session setting that names a folder, on shared storage, for intermediate results."""
PARALLELISM = "spark.sql.leafNodeDefaultParallelism"

Batches = Iterable[pa.RecordBatch]
Work = Callable[[Batches], Iterable[pa.Table]]

_ROWS_TO_SPARK = 65536
_MAPPED: WeakKeyDictionary[DataFrame, tuple[DataFrame, Callable[[Batches], Batches]]] = WeakKeyDictionary()
"""For each result of `map_tables`, its source and the function over that source's batches."""


def keep(frame: DataFrame) -> DataFrame:
    """Compute a result now and once, and cut its lineage. No other function decides how that is done.

    In a scratch folder it outlives any executor. Without one it stays on the executors, and losing one fails
    the job: recomputing could cut batches elsewhere, and pair a dictionary with the wrong counts.
    """
    spark = frame.sparkSession
    with input_errors_unwrapped():
        if not (scratch := spark.conf.get(SCRATCH_DIR, None)):
            return frame.localCheckpoint(eager=True)
        path = f"{scratch}/{uuid.uuid4().hex}"
        plain = {"compression": "none", "parquet.enable.dictionary": "false", "parquet.block.size": str(32 << 20)}
        frame.write.options(**plain, **{"parquet.page.size.row.check.min": "1"}).parquet(path)
        return read_parquet(spark, path, frame.schema)


def fits_broadcast(rows: int, task_memory: int) -> bool:
    """Whether so many short rows, such as ids, are few enough to broadcast."""
    return rows <= task_memory // 2048


def for_join(frame: DataFrame, task_memory: int, rows: int | None = None) -> DataFrame:
    """A frame of short rows, to be broadcast if it has few enough. It is counted unless `rows` bounds them."""
    return frame.hint("broadcast") if fits_broadcast(frame.count() if rows is None else rows, task_memory) else frame


def read_parquet(spark: SparkSession, path: str, schema: StructType | None = None) -> DataFrame:
    """A table that this library wrote."""
    return (spark.read.schema(schema) if schema else spark.read).parquet(escape_glob(path))


def escape_glob(path: str) -> str:
    """A path that Spark will take literally."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", path)


def column(name: str) -> Column:
    """The column of exactly this name, whatever dots or backticks it has."""
    return F.col(quoted(name))


def quoted(name: str) -> str:
    """A column's name as SQL writes it."""
    return "`" + name.replace("`", "``") + "`"


def schema_of(**types: DataType) -> StructType:
    return StructType([StructField(name, kind) for name, kind in types.items()])


def types_of(frame: DataFrame, *names: str) -> dict[str, DataType]:
    """The types of those of these columns that a frame has."""
    return {field.name: field.dataType for name in names for field in frame.schema if field.name == name}


def map_tables(frame: DataFrame, work: Work, schema: StructType) -> DataFrame:
    """`mapInArrow` for a function that yields tables of any size.

    Spark would carry the rows between two such steps through the JVM one by one, so they are joined into one.
    """
    source, before = _MAPPED.get(frame, (frame, iter))

    def in_batches(batches: Batches) -> Iterator[pa.RecordBatch]:
        for table in work(before(batches)):
            yield from filter(len, table.rename_columns(schema.names).to_batches(_ROWS_TO_SPARK))

    mapped = source.mapInArrow(in_batches, schema)
    _MAPPED[mapped] = source, in_batches
    return mapped


def frame_from_tasks(
    spark: SparkSession, rows: Callable[[int], Iterable[pa.Table]], tasks: int, schema: StructType
) -> DataFrame:
    """A frame of so many partitions, each with the rows that a function gives for its number."""

    def given(batches: Batches) -> Iterator[pa.Table]:
        for number in [number for batch in batches for number in batch["id"].to_pylist()]:
            yield from rows(number)

    return map_tables(spark.range(0, tasks, 1, tasks), given, schema)


def union_of(frames: Iterable[DataFrame]) -> DataFrame:
    """The rows of all these frames, which have the same columns in the same order."""
    return reduce(lambda left, right: left.union(right), frames)


def totals(frame: DataFrame, **columns: Column) -> dict[str, Any]:
    """Aggregates over a whole frame, where a null counts as 0."""
    row = frame.agg(*(value.alias(name) for name, value in columns.items())).collect()[0]
    return {name: value or 0 for name, value in row.asDict().items()}


def summed(counts: DataFrame) -> dict[str, int]:
    """The sum of each column, for a frame with a few rows from each task. That needs no second stage."""
    with input_errors_unwrapped():
        rows = counts.collect()
    return {name: sum(row[name] for row in rows) for name in counts.columns}


def collected(frame: DataFrame) -> pa.Table:
    """A small frame, on the driver. Spark 3 has no `toArrow`."""

    def as_bytes(batches: Batches) -> Iterator[pa.Table]:
        return (pa.table({"batch": [batch.serialize().to_pybytes()]}) for batch in batches)

    rows, schema = map_tables(frame, as_bytes, schema_of(batch=BinaryType())).collect(), to_arrow_schema(frame.schema)
    return pa.Table.from_batches([pa.ipc.read_record_batch(pa.py_buffer(row["batch"]), schema) for row in rows], schema)


def cores_of(spark: SparkSession) -> int:
    """How many tasks can run at once: a range has that many partitions, on Spark Connect too."""
    if stated := spark.conf.get(PARALLELISM, None):
        return int(stated)
    return spark.range(1 << 16).select(F.spark_partition_id()).distinct().count()


def tasks_for(amount: int, least: int, most: int, slots: int) -> int:
    """How many tasks share an amount: none gets above `most`, and up to `slots` of them get about `least` or more."""
    return max(pieces(amount, most), min(pieces(amount, least), slots))


def pieces(amount: float, each: float) -> int:
    """How many pieces of at most this size an amount makes; at least one."""
    return max(1, int(-(-amount // each)))
