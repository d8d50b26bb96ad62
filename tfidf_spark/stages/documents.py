"""Any DataFrame as documents: `id`, `text`, and a struct `kept` if columns are carried along.

Under `--field-weights` there is also `fields`, an array with the text of each text column.
"""

from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.columns import find_name, missing_column
from tfidf_spark.dataflow.frames import column
from tfidf_spark.errors import MARKER, InputError, listed
from tfidf_spark.settings import Settings
from tfidf_spark.stages.texts import prepare_texts

PREFERENCE = "tfidf-spark preference"
"""The carried column by which `dedupe` orders documents."""

_RESERVED = ("id", "indices", "values", "rank", "score", "shared_terms", "neighbor_id")
_NESTED = (T.ArrayType, T.MapType, T.StructType, T.UserDefinedType)


def select_documents(frame: DataFrame, settings: Settings, place: Column | None = None) -> DataFrame:
    """The documents of a frame. `place` says where a row came from, for the error about a null id."""
    parts = _text_columns(frame, settings)
    text = _joined(parts, _takes_arrays(settings))
    _, ids, id_type = find_column(frame, settings.id_column, "--id-column")
    if isinstance(id_type, _NESTED):
        raise InputError(f"The id column is of type {id_type.simpleString()}. Name a plain one with --id-column.")
    where = F.concat(F.lit("in "), place) if place is not None else F.lit("in the input")
    joined = F.array_join(text, " ") if _takes_arrays(settings) else text
    start = F.regexp_replace(F.coalesce(F.substring(joined, 1, 40), F.lit("")), r"\s+", " ")
    complaint = MARKER + "A document %s has no id (its text starts '%s'). Give it one, or name another --id-column."
    is_missing = ids.isNull() | F.isnan(ids) if isinstance(id_type, T.FloatType | T.DoubleType) else ids.isNull()
    columns = [F.when(is_missing, F.raise_error(F.format_string(complaint, where, start))).otherwise(ids).alias("id")]
    if settings.carried:
        columns.append(_kept(frame, settings).alias("kept"))
    return _with_texts(frame, columns, parts, settings)


def select_rows(frame: DataFrame, settings: Settings) -> DataFrame:
    """Every row as a document, under an id of no meaning, with all its columns kept as the struct `row`."""
    kept = F.struct(F.struct(*map(column, frame.columns)).alias("row"))
    columns = [F.monotonically_increasing_id().alias("id"), kept.alias("kept")]
    return _with_texts(frame, columns, _text_columns(frame, settings), settings)


def _with_texts(frame: DataFrame, columns: list[Column], parts: list[Column], settings: Settings) -> DataFrame:
    """Documents of these columns, the first of which is the id, and of the texts made from these parts."""
    text = F.array(*parts) if settings.field_weights else _joined(parts, _takes_arrays(settings))
    documents = prepare_texts(frame.select(columns[0], text.alias("text"), *columns[1:]), settings)
    if not settings.field_weights:
        return documents
    whole = _joined([F.col("fields")[place] for place in range(len(parts))], settings.pretokenized)
    return documents.withColumn("fields", F.col("text")).withColumn("text", whole)


def _text_columns(frame: DataFrame, settings: Settings) -> list[Column]:
    """Each is an array under `--pretokenized`, of terms, and under `--strip-html`, of cells yet to be parsed."""
    return [_text_column(frame, wanted, settings) for wanted in settings.text_column]


def _joined(parts: list[Column], are_arrays: bool) -> Column:
    """Texts joined as paragraphs, or arrays as one; null only if all are."""
    if len(parts) == 1:
        return parts[0]
    if are_arrays:
        joined = F.concat(*(F.coalesce(part, F.array().cast("array<string>")) for part in parts))
    else:
        joined = F.concat_ws("\n\n", *parts)
    return F.when(F.coalesce(*parts).isNotNull(), joined)


def _takes_arrays(settings: Settings) -> bool:
    return settings.pretokenized or settings.strip_html


def _text_column(frame: DataFrame, wanted: str, settings: Settings) -> Column:
    name, values, kind = find_column(frame, wanted, "--text-column")
    element = kind.elementType if isinstance(kind, T.ArrayType) else None
    if settings.pretokenized:
        if not isinstance(element, T.StringType | T.IntegralType | T.NullType) and kind != T.NullType():
            raise InputError(
                f"The column {name!r} is {kind.simpleString()}, not an array of terms. "
                "Name another --text-column, or drop --pretokenized."
            )
        return values.cast("array<string>")
    if isinstance(element, T.StringType):
        return values if settings.strip_html else F.array_join(values, "\n\n")
    if isinstance(kind, _NESTED):
        raise InputError(f"The column {name!r} is {kind.simpleString()}, not text. Name another --text-column.")
    text = values.cast("string")
    return F.when(text.isNotNull(), F.array(text)) if settings.strip_html else text


def find_column(frame: DataFrame, wanted: str, option: str) -> tuple[str, Column, T.DataType]:
    """A column's name in the output, its values and its type. A nested field `a.b` is named `a_b`."""
    path = [wanted] if find_name(wanted, frame.columns) else wanted.split(".")
    kind: T.DataType = frame.schema
    names: list[str] = []
    for part in path:
        if not isinstance(kind, T.StructType) or (name := find_name(part, kind.names)) is None:
            raise missing_column(wanted, option, column_names(frame.schema))
        names.append(name)
        kind = kind[name].dataType
    values = column(names[0])
    for name in names[1:]:
        values = values.getField(name)
    return "_".join(names).strip().replace(".", "_"), values, kind


def column_names(schema: T.StructType) -> list[str]:
    """The names that an option can give, nested ones too."""
    names = []
    for field in schema:
        kind = field.dataType
        names += (
            [f"{field.name}.{name}" for name in column_names(kind)] if isinstance(kind, T.StructType) else [field.name]
        )
    return names


def _kept(frame: DataFrame, settings: Settings) -> Column:
    # The column to prefer by is not published, so it may have any name.
    own = replace(settings, prefer="longest").carried
    found = [find_column(frame, wanted, "--keep-column or --within") for wanted in own]
    names = [name.casefold() for name, _, _ in found]
    taken = [*_RESERVED, *(f"neighbor_{name}" for name in names)]
    if clashes := [name for name in names if name in taken or names.count(name) > 1]:
        raise InputError(f"The output has its own column {listed(clashes)}. Rename yours to keep it.")
    if settings.preferred_column:
        found.append((PREFERENCE, *find_column(frame, settings.preferred_column, "--prefer")[1:]))
    return F.struct(*(values.alias(name) for name, values, _ in found))
