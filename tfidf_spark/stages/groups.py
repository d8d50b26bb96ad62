"""Vectors as the search reads them: without the carried columns and, under `--within`, in buckets by group."""

from collections.abc import Callable, Iterator
from datetime import datetime
from decimal import Context, Decimal

import pyarrow as pa
from pyspark.sql import types as T

from tfidf_spark.columns import find_name, missing_column
from tfidf_spark.dataflow.blocks import BLOCK_BYTES, Block, Materialized
from tfidf_spark.dataflow.frames import schema_of, tasks_for, types_of
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.dataflow.shuffle import hashed, map_buckets, shuffled, tables_of
from tfidf_spark.errors import InputError, listed
from tfidf_spark.kernels.arrays import factorize, rebatch
from tfidf_spark.kernels.hashing import as_bytes
from tfidf_spark.settings import Settings
from tfidf_spark.stages.vectors import VECTOR, carried_columns

Parse = Callable[[str], object]

_SEARCHED = ["id", *VECTOR]
_ALL_DIGITS = Context(prec=400)

_COMPARABLE: dict[tuple[type, ...], Parse] = {
    (T.NumericType,): lambda text: _ALL_DIGITS.plus(Decimal(text)).normalize(_ALL_DIGITS),
    (T.DateType, T.TimestampType, T.TimestampNTZType): lambda text: datetime.fromisoformat(text).replace(tzinfo=None),
    (T.BooleanType,): lambda text: ["false", "true"].index(text.lower()),
}
"""Types whose values can equal each other's, or a text, and how to bring such a value from its text to one form."""


def searchable(corpora: list[Materialized], settings: Settings) -> list[Materialized]:
    """The vectors of one corpus, or of two, with `group` as their only other column."""
    if not settings.within:
        return [_stripped(vectors) if carried_columns(vectors.schema) else vectors for vectors in corpora]
    fields = [_group_field(vectors.schema, settings.within) for vectors in corpora]
    parse, size = _parser_for(fields[0], fields[-1]), sum(vectors.size for vectors in corpora)
    # Hashing spreads groups unevenly, so a bucket is planned at half of what a task can hold.
    buckets = tasks_for(size, 2 * BLOCK_BYTES, settings.task_memory // 8, 2 * cores_of(corpora[0].spark))
    return [
        _by_group(vectors, field.name, parse, buckets, settings.task_memory)
        for vectors, field in zip(corpora, fields, strict=True)
    ]


def _stripped(vectors: Materialized) -> Materialized:
    schema = schema_of(**types_of(vectors.schema, *_SEARCHED))
    return vectors.map_tables(lambda table: table.select(_SEARCHED), schema).materialize()


def _group_field(vectors: T.StructType, wanted: str) -> T.StructField:
    if (name := find_name(wanted.replace(".", "_"), vectors.names)) is None:
        raise missing_column(wanted, "--within", vectors.names)
    return vectors[name]


def _parser_for(field: T.StructField, other: T.StructField) -> Parse | None:
    """How to read the two corpora's values so that equal ones are one group; None if they are as they stand."""
    kinds = [each.dataType for each in (field, other) if not isinstance(each.dataType, T.NullType)]
    is_float = any(isinstance(kind, T.FloatType | T.DoubleType) for kind in kinds)  # These have two zeros.
    if len({kind.simpleString() for kind in kinds}) < 2 and not is_float:
        return None
    for types, parse in _COMPARABLE.items():
        if all(isinstance(kind, (*types, T.StringType)) for kind in kinds):
            return parse
    raise InputError(
        f"--within cannot compare {field.name!r}: it is {kinds[0].simpleString()} in INPUT and "
        f"{kinds[1].simpleString()} in OTHER. Give it one type in both."
    )


def _by_group(vectors: Materialized, name: str, parse: Parse | None, buckets: int, task_memory: int) -> Materialized:
    def with_group(table: pa.Table) -> pa.Table:
        return table.select(_SEARCHED).append_column("group", _groups(table[name], name, parse))

    def joined(bucket: int, blocks: Iterator[Block]) -> Iterator[Block]:
        return (Block(table, bucket) for table in rebatch(tables_of(blocks), BLOCK_BYTES))

    schema = schema_of(**types_of(vectors.schema, *_SEARCHED), group=T.BinaryType())
    dealt = vectors.map(lambda blocks: hashed(map(with_group, tables_of(blocks)), "group", buckets, task_memory))
    return map_buckets(shuffled([dealt], buckets), joined, schema).materialize()


def _groups(values: pa.ChunkedArray, name: str, parse: Parse | None) -> pa.Array:
    """Bytes for each value, which are equal where the values are."""
    if pa.types.is_nested(values.type):
        return pa.array(map(repr, values.to_pylist()), pa.binary())
    if parse is None:
        return as_bytes(values)
    numbers, distinct = factorize(values.cast(pa.string()))
    forms = []
    for text in distinct.to_pylist():
        try:
            forms.append(None if text is None else str(parse(text.strip())))
        except (ValueError, ArithmeticError):
            raise InputError(
                f"--within cannot compare the text {listed([text])} in {name!r} with the other corpus's values, "
                "which are not texts. Give the column one type in both."
            ) from None
    return pa.array(forms, pa.binary()).take(numbers)
