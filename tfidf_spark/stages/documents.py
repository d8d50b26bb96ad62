"""Any DataFrame as documents: `id`, `text`, and a struct `kept` if columns are carried along."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.columns import find_name, missing_column
from tfidf_spark.errors import MARKER, InputError, listed
from tfidf_spark.kernels.arrays import offsets_of, positions_in_rows, rebatch, runs_within, whole
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.settings import Settings
from tfidf_spark.stages.frames import Batches, column, map_tables, schema_of, types_of

MOST_TEXT_BYTES = 128 << 20
"""The limit for one document, shared among the n-gram sizes."""

_RESERVED = ("id", "indices", "values", "rank", "score", "shared_terms", "neighbor_id")
_NESTED = (T.ArrayType, T.MapType, T.StructType, T.UserDefinedType)
_BLANK_LINES = re.compile(r"\n\s*\n|\u2029")


def select_documents(frame: DataFrame, settings: Settings, place: Column | None = None) -> DataFrame:
    """The documents of a frame. `place` says where a row came from, for the error about a null id."""
    text = text_of(frame, settings)
    _, ids, id_type = find_column(frame, settings.id_column, "--id-column")
    if isinstance(id_type, _NESTED):
        raise InputError(f"The id column is of type {id_type.simpleString()}. Name a plain one with --id-column.")
    where = F.concat(F.lit("in "), place) if place is not None else F.lit("in the input")
    start = F.regexp_replace(F.coalesce(F.substring(text, 1, 40), F.lit("")), r"\s+", " ")
    complaint = MARKER + "A document %s has no id (its text starts '%s'). Give it one, or name another --id-column."
    is_missing = ids.isNull() | F.isnan(ids) if isinstance(id_type, T.FloatType | T.DoubleType) else ids.isNull()
    columns = [F.when(is_missing, F.raise_error(F.format_string(complaint, where, start))).otherwise(ids).alias("id")]
    columns.append(text.alias("text"))
    if settings.carried:
        columns.append(_kept(frame, settings).alias("kept"))
    documents = frame.select(*columns)
    return _split(documents, settings.split, settings.task_memory // 64) if settings.split else documents


def select_rows(frame: DataFrame, settings: Settings) -> DataFrame:
    """Every row as a document, under an id of no meaning, with all its columns kept as the struct `row`."""
    kept = F.struct(F.struct(*map(column, frame.columns)).alias("row"))
    return frame.select(
        F.monotonically_increasing_id().alias("id"), text_of(frame, settings).alias("text"), kept.alias("kept")
    )


def text_of(frame: DataFrame, settings: Settings) -> Column:
    """The text columns joined as paragraphs; null only if all are."""
    parts = []
    for wanted in settings.text_column:
        name, values, kind = find_column(frame, wanted, "--text-column")
        if isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.StringType):
            parts.append(F.array_join(values, "\n\n"))
        elif isinstance(kind, _NESTED):
            raise InputError(f"The column {name!r} is {kind.simpleString()}, not text. Name another --text-column.")
        else:
            parts.append(values.cast("string"))
    return parts[0] if len(parts) == 1 else F.when(F.coalesce(*parts).isNotNull(), F.concat_ws("\n\n", *parts))


def find_column(frame: DataFrame, wanted: str, option: str) -> tuple[str, Column, T.DataType]:
    """A column's name in the output, its values and its type. A nested field `a.b` is named `a_b`."""
    path = [wanted] if find_name(wanted, frame.columns) else wanted.split(".")
    kind: T.DataType = frame.schema
    names: list[str] = []
    for part in path:
        if not isinstance(kind, T.StructType) or (name := find_name(part, kind.names)) is None:
            raise missing_column(wanted, option, _paths(frame.schema))
        names.append(name)
        kind = kind[name].dataType
    values = column(names[0])
    for name in names[1:]:
        values = values.getField(name)
    return "_".join(names).strip().replace(".", "_"), values, kind


def _paths(schema: T.StructType) -> Iterator[str]:
    for field in schema:
        if isinstance(field.dataType, T.StructType):
            yield from (f"{field.name}.{inner}" for inner in _paths(field.dataType))
        else:
            yield field.name


def _kept(frame: DataFrame, settings: Settings) -> Column:
    found = [find_column(frame, wanted, "--keep-column or --within") for wanted in settings.carried]
    names = [name.casefold() for name, _, _ in found]
    taken = [*_RESERVED, *(f"neighbor_{name}" for name in names)]
    if clashes := [name for name in names if name in taken or names.count(name) > 1]:
        raise InputError(f"The output has its own column {listed(clashes)}. Rename yours to keep it.")
    return F.struct(*(values.alias(name) for name, values, _ in found))


def text_batches(batches: Batches, analyzer: Analyzer, task_memory: int) -> Iterator[pa.Table]:
    """Documents in tables that the analyzer can take within the memory of a task."""
    work_per_byte = 16 * sum(range(analyzer.ngram_range[0], analyzer.ngram_range[1] + 1)) + 48
    budget, limit = task_memory // work_per_byte, MOST_TEXT_BYTES // analyzer.ngram_sizes
    for table in rebatch(batches, budget // 2):
        sizes = pc.binary_length(table["text"]).fill_null(0).to_numpy()
        if sizes.max() > limit:
            raise InputError(
                f"The text of {listed([table['id'][int(sizes.argmax())].as_py()])} has {sizes.max():,} bytes, "
                f"and the limit is {limit:,}. Cut it into parts with --split."
            )
        yield from (table[run] for run in runs_within(sizes, budget))


def valid_texts(table: pa.Table) -> pa.Array:
    """The texts of some documents. Spark passes on bytes that are not UTF-8, so they are refused here."""
    texts = whole(table["text"])
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid:
        raw = texts.cast(pa.large_binary()).fill_null(b"").to_pylist()
        row = next(row for row, text in enumerate(raw) if text.decode(errors="replace").encode() != text)
        name = listed([table["id"][row].as_py()])
        raise InputError(f"The text of {name} is not valid UTF-8. Decode it before it is stored.") from None
    return texts


def parts_of(text: str, how: str) -> list[str]:
    """A text's paragraphs, lines or chunks of words, but for blank ones. A blank text is its own one part."""
    if how.startswith("words:"):
        words, size = text.split(), int(how.removeprefix("words:"))
        parts = [" ".join(words[start : start + size]) for start in range(0, len(words), size)]
    else:
        plain = text.replace("\r\n", "\n").replace("\r", "\n")
        parts = plain.split("\n") if how == "line" else _BLANK_LINES.split(plain)
    return [part for part in parts if part.strip()] or [""]


def _split(documents: DataFrame, how: str, batch_bytes: int) -> DataFrame:
    def split(batches: Batches) -> Iterator[pa.Table]:
        for table in rebatch(batches, batch_bytes):
            parts = [[None] if text is None else parts_of(text, how) for text in valid_texts(table).to_pylist()]
            lengths = np.array([len(part) for part in parts])
            rows = table.drop_columns("text").take(np.repeat(np.arange(len(table)), lengths))
            numbers = pa.array(positions_in_rows(offsets_of(lengths)) + 1).cast(pa.string())
            ids = pc.binary_join_element_wise(rows["id"].cast(pa.string()), numbers, "#")
            texts = pa.array(parts, pa.list_(pa.string())).flatten()
            yield rows.set_column(0, "id", ids).add_column(1, "text", [texts])

    named = documents.withColumn("id", F.col("id").cast("string"))
    return map_tables(named, split, schema_of(**types_of(named, "id", "text", "kept")))


def require_distinct_ids(documents: DataFrame) -> None:
    """Stop at ids that stand more than once."""
    repeated = documents.groupBy("id").count().where(F.col("count") > 1).orderBy("id").limit(5).collect()
    if repeated:
        raise InputError(
            f"Ids must be unique, and these are repeated: {listed(row['id'] for row in repeated)}. "
            "Remove the repeats, or name another --id-column."
        )
