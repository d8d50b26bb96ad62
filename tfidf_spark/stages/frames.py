"""What all stages do with DataFrames: keep them, run kernels over them, and size their partitions."""

import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StructField, StructType

from tfidf_spark.errors import input_errors_unwrapped

SCRATCH_DIR = "spark.tfidf.scratchDir"
"""The session setting that names a folder, on shared storage, for intermediate results."""
PARALLELISM = "spark.sql.leafNodeDefaultParallelism"

Batches = Iterable[pa.RecordBatch]

_ROWS_TO_SPARK = 65536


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
        return spark.read.schema(frame.schema).parquet(escape_glob(path))


def keep_for_join(frame: DataFrame, task_memory: int) -> DataFrame:
    """Keep a frame of short rows, such as ids, to be broadcast if it has few enough."""
    kept = keep(frame)
    return kept.hint("broadcast") if kept.count() <= task_memory // 2048 else kept


def escape_glob(path: str) -> str:
    """A path that Spark will take literally."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", path)


def column(name: str) -> Column:
    """The column of exactly this name, whatever dots or backticks it has."""
    return F.col("`" + name.replace("`", "``") + "`")


def schema_of(**types: DataType) -> StructType:
    return StructType([StructField(name, kind) for name, kind in types.items()])


def types_of(frame: DataFrame, *names: str) -> dict[str, DataType]:
    """The types of those of these columns that a frame has."""
    return {field.name: field.dataType for name in names for field in frame.schema if field.name == name}


def map_tables(frame: DataFrame, work: Callable[[Batches], Iterable[pa.Table]], schema: StructType) -> DataFrame:
    """`mapInArrow` for a function that yields tables of any size."""

    def in_batches(batches: Batches) -> Iterator[pa.RecordBatch]:
        for table in work(batches):
            for batch in table.to_batches(_ROWS_TO_SPARK):
                # A copy starts at offset 0, which the JVM's reader takes for granted.
                yield batch if len(batch) == len(table) else pa.concat_batches([batch])

    return frame.mapInArrow(in_batches, schema)


def totals(frame: DataFrame, **columns: Column) -> dict[str, Any]:
    """Aggregates over a whole frame, where a null counts as 0."""
    row = frame.agg(*(value.alias(name) for name, value in columns.items())).collect()[0]
    return {name: value or 0 for name, value in row.asDict().items()}


def cores_of(spark: SparkSession) -> int:
    """How many tasks can run at once: a range has that many partitions, on Spark Connect too."""
    if stated := spark.conf.get(PARALLELISM, None):
        return int(stated)
    return spark.range(1 << 16).select(F.spark_partition_id()).distinct().count()


def pieces(amount: float, each: float) -> int:
    """How many pieces of at most this size an amount makes; at least one."""
    return max(1, int(-(-amount // each)))
