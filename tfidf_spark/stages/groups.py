"""Vectors as the search reads them: with the filters' columns and no others, under `--within` in buckets by group."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Context, Decimal
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import types as T

from tfidf_spark.columns import find_name, missing_column
from tfidf_spark.dataflow.blocks import BLOCK_BYTES, Materialized
from tfidf_spark.dataflow.frames import schema_of, tasks_for, types_of
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.dataflow.shuffle import gathered, hashed, tables_of
from tfidf_spark.errors import InputError, listed
from tfidf_spark.kernels.arrays import factorize
from tfidf_spark.kernels.hashing import as_bytes
from tfidf_spark.settings import Settings
from tfidf_spark.stages.vectors import VECTOR, carried_columns

Parse = Callable[[str], object]

_SEARCHED = ["id", *VECTOR]
_COLUMNS = {"within": "group", "across": "across", "before": "before"}  # The kernel has its own names.
_ALL_DIGITS = Context(prec=400)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_REVERSED_DIGITS = str.maketrans("0123456789", "9876543210")


def _number_form(text: str) -> str:
    """A text that sorts as the number does: by sign, exponent and digits. NaN is the greatest, as in Spark."""
    number = _ALL_DIGITS.plus(Decimal(text)).normalize(_ALL_DIGITS)
    if not (number and number.is_finite()):
        return {"-Infinity": "a", "0": "c", "Infinity": "e"}.get(str(number), "f")
    digits = f"{number.adjusted() + 10**7:08}" + "".join(map(str, number.as_tuple().digits))
    return f"d{digits}" if number > 0 else f"b{digits.translate(_REVERSED_DIGITS)}~"


def _text_form(text: str) -> str:
    """A CSV file has only texts, so one that spells a number sorts as that number, after all the others."""
    return f"n{_number_form(text)}" if _NUMBER.fullmatch(text) else f"a{text}"


_COMPARABLE: dict[tuple[type, ...], Parse] = {
    (T.NumericType,): _number_form,
    (T.DateType, T.TimestampType, T.TimestampNTZType): lambda text: datetime.fromisoformat(text).replace(tzinfo=None),
    (T.BooleanType,): lambda text: ["false", "true"].index(text.lower()),
}
"""Types whose values compare with each other's, or with a text, and how to bring such a value from its text to one
form. The forms' own texts sort as the values do."""


class Filter(NamedTuple):
    """One option's column in one corpus."""

    option: str
    field: T.StructField
    parse: Parse | None
    is_void: bool  # It is if either corpus has only nulls there, and so no type.

    @property
    def is_sorted_as_it_is(self) -> bool:
        is_nested = isinstance(self.field.dataType, T.ArrayType | T.StructType)
        return self.option == "before" and not (self.parse or is_nested or self.is_void)

    def keys(self, table: pa.Table) -> pa.Array | pa.ChunkedArray:
        """Values that are equal where the column's are, and for `--before` in the same order."""
        values = table[self.field.name]
        if self.is_sorted_as_it_is:
            return values
        if self.option == "before" and self.is_void:
            return pa.nulls(len(values), pa.binary())
        if pa.types.is_nested(values.type):
            return pa.array([None if each is None else _nested_form(each) for each in values.to_pylist()], pa.binary())
        if self.parse is None:
            return as_bytes(values)
        numbers, distinct = factorize(values.cast(pa.string()))
        forms = []
        for text in distinct.to_pylist():
            try:
                forms.append(None if text is None else str(self.parse(text.strip())))
            except (ValueError, ArithmeticError):
                raise InputError(
                    f"--{self.option} cannot compare the text {listed([text])} in {self.field.name!r} with the other "
                    "corpus's values, which are not texts. Give the column one type in both."
                ) from None
        return pa.array(forms, pa.binary()).take(numbers)


def searchable(corpora: list[Materialized], settings: Settings) -> list[Materialized]:
    """The vectors of one corpus, or of two, with no other columns than `group`, `across` and `before`."""
    filters = [_filters(corpora, option, name) for option in _COLUMNS if (name := getattr(settings, option))]
    size = sum(vectors.size for vectors in corpora)
    # Hashing spreads groups unevenly, so a bucket is planned at half of what a task can hold.
    buckets = tasks_for(size, 2 * BLOCK_BYTES, settings.task_memory // 8, 2 * cores_of(corpora[0].spark))
    return [
        _searched(vectors, [each[side] for each in filters], buckets, settings.task_memory)
        for side, vectors in enumerate(corpora)
    ]


def _filters(corpora: list[Materialized], option: str, wanted: str) -> list[Filter]:
    """An option's column in each corpus."""
    fields = []
    for vectors in corpora:
        if (name := find_name(wanted.replace(".", "_"), vectors.schema.names)) is None:
            raise missing_column(wanted, f"--{option}", vectors.schema.names)
        fields.append(vectors.schema[name])
    kinds = [field.dataType for field in fields if not isinstance(field.dataType, T.NullType)]
    for kind in kinds if option == "before" else ():
        if re.search(r"(^|[<:])(map<|variant\b)", kind.simpleString()):
            raise InputError(f"--before cannot order {wanted!r}, which is {kind.simpleString()}. Name another column.")
    parse = _parser_for(option, fields[0].name, kinds)
    return [Filter(option, field, parse, len(kinds) < len(fields)) for field in fields]


def _parser_for(option: str, name: str, kinds: list[T.DataType]) -> Parse | None:
    """How to read the corpora's values so that they compare; None if they do as they stand."""
    if option == "before" and kinds and all(isinstance(kind, T.StringType) for kind in kinds):
        return _text_form
    # Floats have two zeros, which differ in their bytes but not in their order.
    is_float = option != "before" and any(isinstance(kind, T.FloatType | T.DoubleType) for kind in kinds)
    if len({kind.simpleString() for kind in kinds}) < 2 and not is_float:
        return None
    for types, parse in _COMPARABLE.items():
        if all(isinstance(kind, (*types, T.StringType)) for kind in kinds):
            return parse
    raise InputError(
        f"--{option} cannot compare {name!r}: it is {kinds[0].simpleString()} in INPUT and "
        f"{kinds[1].simpleString()} in OTHER. Give it one type in both."
    )


def _nested_form(value: Any) -> str:
    """A text that sorts as Spark sorts arrays and structs: part by part, with a null or a shorter one first."""
    if value is None:
        return "#"
    if isinstance(value, dict | list | tuple):
        return f"({''.join(map(_nested_form, value.values() if isinstance(value, dict) else value))}!"
    if isinstance(value, str | bytes):
        return f"({(value.encode() if isinstance(value, str) else value).hex()}!"
    if isinstance(value, datetime):
        value = value - datetime(1970, 1, 1, tzinfo=value.tzinfo and UTC)
    if isinstance(value, timedelta):
        value = value // timedelta.resolution
    return f"({_number_form(str(value)) if type(value) in (int, float, Decimal) else value}!"


def _searched(vectors: Materialized, filters: list[Filter], buckets: int, task_memory: int) -> Materialized:
    if not filters and not carried_columns(vectors.schema):
        return vectors

    def stripped(table: pa.Table) -> pa.Table:
        keys = {_COLUMNS[each.option]: each.keys(table) for each in filters}
        return pa.table({name: table[name] for name in _SEARCHED} | keys)

    kinds = {
        _COLUMNS[each.option]: each.field.dataType if each.is_sorted_as_it_is else T.BinaryType() for each in filters
    }
    schema = schema_of(**types_of(vectors.schema, *_SEARCHED), **kinds)
    if "group" not in kinds:
        return vectors.map_tables(stripped, schema).materialize()
    dealt = vectors.map(lambda blocks: hashed(map(stripped, tables_of(blocks)), "group", buckets, task_memory), schema)
    return gathered(dealt, buckets)
