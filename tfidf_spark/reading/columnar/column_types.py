"""Arrow's types as Spark's, including those that Spark cannot read by itself."""

from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

_UNSIGNED = {8: T.ShortType(), 16: T.IntegerType(), 32: T.LongType(), 64: T.DecimalType(20, 0)}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)


class Encoded(T.DataType):
    """A type that Spark reads as a plainer one, and then decodes."""

    def __init__(self, name: str, stored: T.DataType, decode: Callable[[Column], Column]) -> None:
        self.name, self.stored, self.decode = name, stored, decode

    def __repr__(self) -> str:
        return f"Encoded({self.name})"


class Unreadable(T.DataType):
    """A type that has no counterpart in Spark. It does no harm until its column is used."""

    def __init__(self, name: str) -> None:
        self.name = name


def _uuid_text(values: Column) -> Column:
    return F.regexp_replace(F.lower(F.hex(values)), "(.{8})(.{4})(.{4})(.{4})(.{12})", "$1-$2-$3-$4-$5")


def _microseconds(values: Column, unit: str) -> Column:
    """Spark's times end at microseconds. `div` is exact, where `/` would go through a double."""
    if unit == "ns":
        return F.call_function("div", values - F.pmod(values, F.lit(1000)), F.lit(1000))
    return values * {"s": 1_000_000, "ms": 1000, "us": 1}[unit]


def _interval(values: Column, unit: str) -> Column:
    return F.expr("INTERVAL '0 0:0:0.000001' DAY TO SECOND") * _microseconds(values, unit)


def _timestamp(nanoseconds: Column, has_zone: bool) -> Column:
    if has_zone:
        return F.timestamp_micros(_microseconds(nanoseconds, "ns"))
    return F.expr("TIMESTAMP_NTZ '1970-01-01 00:00:00'") + _interval(nanoseconds, "ns")


UUID = Encoded("uuid", T.BinaryType(), _uuid_text)
NULL = Encoded("null", T.IntegerType(), lambda _: F.lit(None))


def spark_type(field: pa.Field, corrected: Callable[[pa.Field], T.DataType | None]) -> T.DataType:
    """An Arrow field's type in Spark. `corrected` sees each innermost field, in order, and may know better."""
    kind, inner = field.type, partial(spark_type, corrected=corrected)
    if isinstance(kind, pa.BaseExtensionType) and kind != pa.uuid():
        return inner(field.with_type(kind.storage_type))
    if isinstance(kind, pa.DictionaryType):
        return inner(field.with_type(kind.value_type))
    if isinstance(kind, pa.StructType):
        return T.StructType([T.StructField(each.name, inner(each)) for each in kind])
    if isinstance(kind, pa.MapType):
        return T.MapType(inner(kind.key_field), inner(kind.item_field))
    if isinstance(kind, _LISTS):
        return T.ArrayType(inner(kind.value_field))
    better = corrected(field)
    return _plain_type(kind) if better is None else better


def _plain_type(kind: pa.DataType) -> T.DataType:
    types = pa.types
    if kind == pa.uuid():
        return UUID
    if types.is_null(kind):
        return NULL
    if types.is_timestamp(kind) and kind.unit == "ns":
        has_zone = kind.tz is not None
        name = "timestamp" if has_zone else "timestamp_ntz"
        return Encoded(name, T.LongType(), partial(_timestamp, has_zone=has_zone))
    if types.is_duration(kind):
        return Encoded(f"interval[{kind.unit}]", T.LongType(), partial(_interval, unit=kind.unit))
    if types.is_unsigned_integer(kind):
        return _UNSIGNED[kind.bit_width]
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return T.StringType()
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(kind):
        return T.BinaryType()
    if types.is_date(kind):
        return T.DateType()
    is_number = types.is_signed_integer(kind) or kind in (pa.float32(), pa.float64())
    if is_number or types.is_boolean(kind) or types.is_timestamp(kind):
        return from_arrow_type(kind, prefer_timestamp_ntz=True)
    if types.is_decimal(kind) and 0 <= kind.scale <= kind.precision <= 38:
        return T.DecimalType(kind.precision, kind.scale)
    return Unreadable(str(kind))


def parts_of(kind: T.DataType, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], T.DataType]]:
    """All that is nested in a type, each part with its path, and before the part that holds it."""
    inside: dict[str, T.DataType] = {}
    if isinstance(kind, T.StructType):
        inside = {field.name: field.dataType for field in kind}
    elif isinstance(kind, T.ArrayType):
        inside = {"element": kind.elementType}
    elif isinstance(kind, T.MapType):
        inside = {"key": kind.keyType, "value": kind.valueType}
    for name, part in inside.items():
        yield from parts_of(part, (*path, name))
        yield (*path, name), part


def with_leaves(kind: T.DataType, changed: Callable[[T.DataType], T.DataType]) -> T.DataType:
    """A type with each of its innermost types changed."""
    if isinstance(kind, T.StructType):
        return T.StructType([T.StructField(field.name, with_leaves(field.dataType, changed)) for field in kind])
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(with_leaves(kind.elementType, changed))
    if isinstance(kind, T.MapType):
        return T.MapType(with_leaves(kind.keyType, changed), with_leaves(kind.valueType, changed))
    return changed(kind)


def stored(schema: T.StructType) -> T.StructType:
    """The schema to read a file with."""
    plain = with_leaves(schema, lambda leaf: leaf.stored if isinstance(leaf, Encoded) else leaf)
    assert isinstance(plain, T.StructType)
    return plain


def decoded(values: Column, kind: T.DataType) -> Column:
    """Values of this type, from those that were read as `stored`."""
    if isinstance(kind, Encoded):
        return kind.decode(values)
    if not any(isinstance(part, Encoded) for _, part in parts_of(kind)):
        return values
    if isinstance(kind, T.ArrayType):
        return F.transform(values, lambda element: decoded(element, kind.elementType))
    if isinstance(kind, T.MapType):
        with_keys = F.transform_keys(values, lambda key, _: decoded(key, kind.keyType))
        return F.transform_values(with_keys, lambda _, value: decoded(value, kind.valueType))
    assert isinstance(kind, T.StructType)
    fields = (decoded(values.getField(field.name), field.dataType).alias(field.name) for field in kind)
    return F.when(values.isNotNull(), F.struct(*fields))


def category(kind: T.DataType) -> str:
    """What two files' types must have in common for their values to share a column."""
    if isinstance(kind, Encoded):
        return "string" if kind is UUID else kind.name.partition("[")[0]
    if isinstance(kind, T.DayTimeIntervalType):
        return "interval"
    if isinstance(kind, T.NumericType):
        return "integer" if isinstance(kind, T.IntegralType) or getattr(kind, "scale", None) == 0 else "fraction"
    return kind.typeName()
