"""Small tools for DataFrames: columns, schemas, joins by id, and kernels that run over their rows."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from inspect import signature
from typing import Any

import pyarrow as pa
import pyspark
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema

Batches = Iterable[pa.RecordBatch]

_ROWS_TO_SPARK = 65536
_BATCH_BYTES = 32 << 20
_IS_ROW = "tfidf-spark row"


def map_tables(frame: DataFrame, work: Callable[[Batches], Iterable[pa.Table]], schema: T.StructType) -> DataFrame:
    """`mapInArrow` for a function that yields tables of any size. The batches that it gets are of bounded size."""
    names = frame.columns
    if any(mark in name for name in names for mark in ".`"):  # `mapInArrow` would take a dot for a nested field.
        frame = frame.toDF(*map(str, range(len(names))))

    def in_batches(batches: Batches) -> Iterator[pa.RecordBatch]:
        for table in work(_without_padding(batch).rename_columns(names) for batch in batches):
            yield from filter(len, table.rename_columns(schema.names).to_batches(_ROWS_TO_SPARK))

    return _padded(frame).mapInArrow(in_batches, schema)


def _padded(frame: DataFrame) -> DataFrame:
    """Before 4.1, Spark caps an Arrow batch by rows alone by default, so long rows would pass Arrow's limit of 2 GiB.

    There, each row is followed by empty ones in proportion to its bytes, which turns that cap into one on bytes.
    """
    if not pyspark.__version__.startswith(("3.", "4.0.")):
        return frame
    most_rows = int(frame.sparkSession.conf.get("spark.sql.execution.arrow.maxRecordsPerBatch") or 0)
    size = sum((_bytes_in(column(field.name), field.dataType) for field in frame.schema), F.lit(0))
    padding = F.array_repeat(F.lit(None), (size * (max(most_rows, 0) / _BATCH_BYTES)).cast("int"))
    row = F.struct(*map(column, frame.columns), F.lit(True).alias(_IS_ROW))
    return frame.select(F.explode(F.concat(F.array(row), padding)).alias("row")).select("row.*")


def _without_padding(batch: pa.RecordBatch) -> pa.RecordBatch:
    if _IS_ROW not in batch.schema.names:
        return batch
    is_row, rows = batch[_IS_ROW], batch.drop_columns(_IS_ROW)
    return rows.filter(is_row) if is_row.null_count else rows


def _bytes_in(values: Column, kind: T.DataType) -> Column:
    """About how many bytes a value takes. An array's elements are taken to be short."""
    if isinstance(kind, T.StructType):
        return sum((_bytes_in(values[field.name], field.dataType) for field in kind), F.lit(0))
    if isinstance(kind, T.ArrayType | T.MapType):
        return F.greatest(F.size(values), F.lit(0)).cast("long") * 8
    return F.coalesce(F.octet_length(values), F.lit(0)) if isinstance(kind, T.StringType | T.BinaryType) else F.lit(0)


def column(name: str) -> Column:
    """The column of exactly this name, whatever dots or backticks it has."""
    return F.col(quoted(name))


def quoted(name: str) -> str:
    """A column's name as SQL writes it."""
    return "`" + name.replace("`", "``") + "`"


def array_of(numbers: Iterable[int]) -> Column:
    """A constant array. `F.lit` would make a call to the JVM for each element."""
    return F.expr(f"CAST(array({', '.join(map(str, numbers))}) AS array<long>)")


def schema_of(**types: T.DataType) -> T.StructType:
    return T.StructType([T.StructField(name, kind) for name, kind in types.items()])


def arrow_schema(schema: T.StructType) -> pa.Schema:
    """The Arrow types of Spark's. Some versions of PySpark must be told the time zone, and the others take UTC."""
    zone: dict[str, Any] = {"timezone": "UTC"} if "timezone" in signature(to_arrow_schema).parameters else {}
    return to_arrow_schema(schema, **zone)


def types_of(schema: T.StructType, *names: str) -> dict[str, T.DataType]:
    """The types of those of these columns that a schema has."""
    return {field.name: field.dataType for name in names for field in schema if field.name == name}


def union_of(frames: Iterable[DataFrame]) -> DataFrame:
    """The rows of all these frames, which have the same columns in the same order."""
    return reduce(lambda left, right: left.union(right), frames)


def among(frame: DataFrame, ids: DataFrame, key: str = "id", how: str = "left_semi") -> DataFrame:
    """The rows whose key is one of these ids."""
    return frame.join(ids.select(F.col("id").alias(key)), key, how).select(*map(column, frame.columns))


def without(frame: DataFrame, ids: DataFrame, key: str = "id") -> DataFrame:
    """The rows whose key is not one of these ids."""
    return among(frame, ids, key, "left_anti")


def for_join(frame: DataFrame, task_memory: int) -> DataFrame:
    """A materialized frame of short rows, such as ids, to be broadcast if it has few enough."""
    return frame.hint("broadcast") if frame.count() <= task_memory // 2048 else frame


def totals(frame: DataFrame, **columns: Column) -> dict[str, Any]:
    """Aggregates over a whole frame, where a null counts as 0."""
    row = frame.agg(*(value.alias(name) for name, value in columns.items())).collect()[0]
    return {name: value or 0 for name, value in row.asDict().items()}


def tasks_for(amount: int, least: int, most: int, cores: int) -> int:
    """How many tasks share an amount: none gets above `most`, and up to `cores` of them get about `least` or more."""
    return max(pieces(amount, most), min(pieces(amount, least), cores))


def pieces(amount: float, each: float) -> int:
    """How many pieces of at most this size an amount makes; at least one."""
    return max(1, int(-(-amount // each)))
