"""The order in which `dedupe` takes documents."""

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Materialized, to_blocks
from tfidf_spark.dataflow.frames import column, quoted, schema_of, types_of
from tfidf_spark.dataflow.session import materialize
from tfidf_spark.errors import InputError
from tfidf_spark.kernels.hashing import hashes_of, mixed
from tfidf_spark.kernels.search.keys import vector_bytes
from tfidf_spark.settings import Settings
from tfidf_spark.stages.documents import PREFERENCE
from tfidf_spark.stages.vectors import carried_columns


def with_preference(documents: DataFrame, settings: Settings) -> DataFrame:
    """Documents that carry what the order needs to know of their text."""
    if settings.preferred_column:
        return documents
    length = F.size("text") if settings.pretokenized else F.length("text")
    value = length if settings.prefer == "longest" else F.xxhash64("text")
    kept = F.col("kept").withField(quoted(PREFERENCE), value) if settings.carried else F.struct(value.alias(PREFERENCE))
    return documents.withColumn("kept", kept)


def in_order_of_preference(vectors: Materialized, settings: Settings) -> Materialized:
    """id, its `position` in the order from 0, and whether it `is_first` of those with its vector and its group."""
    carried = types_of(vectors.schema, *carried_columns(vectors.schema))

    def described(table: pa.Table) -> pa.Table:
        indices, values = map(hashes_of, vector_bytes(table))
        return table.select(["id", *carried]).append_column("values", [(mixed(indices) + values).view(np.int64)])

    schema = schema_of(**types_of(vectors.schema, "id"), **carried, values=T.LongType())
    rows = vectors.map_tables(described, schema).to_rows()
    rows = rows.withColumn(PREFERENCE, _preference(carried[PREFERENCE], settings))
    order = F.desc_nulls_last(PREFERENCE), F.asc("id")
    copies = Window.partitionBy("values", *(column(name) for name in carried if name != PREFERENCE))
    is_first = (F.row_number().over(copies.orderBy(*order)) == 1).alias("is_first")
    # A sort reads its input twice: once to choose its ranges.
    ordered = materialize(rows.select("id", PREFERENCE, is_first)).orderBy(*order).drop(PREFERENCE)
    return to_blocks(ordered).materialize().with_row_numbers("position", "id", "is_first")


def _preference(kind: T.DataType, settings: Settings) -> Column:
    """The greater this is, the earlier a document comes."""
    values = column(PREFERENCE)
    if settings.prefer == "commonest":
        return F.count("*").over(Window.partitionBy(values))
    if isinstance(kind, T.FloatType | T.DoubleType):  # pandas writes NaN where a value is missing.
        return F.when(~F.isnan(values), values)
    if isinstance(kind, T.StringType):  # A CSV file has only texts, and as texts 9 would be greater than 10.
        number = F.expr(f"try_cast({quoted(PREFERENCE)} AS decimal(38, 18))")
        return F.when(values.isNotNull(), F.struct(number, F.when(number.isNull(), values)))
    if "map<" in kind.simpleString():
        raise InputError(f"--prefer cannot order {settings.prefer!r}, which is {kind.simpleString()}. Name another.")
    return values
