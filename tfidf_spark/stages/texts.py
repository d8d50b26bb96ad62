"""The texts of documents, made ready for the analyzer: freed of markup, split, checked and batched."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.dataflow.frames import Batches, map_tables, schema_of, types_of
from tfidf_spark.errors import InputError, listed
from tfidf_spark.kernels.arrays import Array, as_array, offsets_of, positions_in_rows, rebatch, runs_within, to_lists
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.kernels.text.markup import visible_text
from tfidf_spark.kernels.text.tokens import flattened
from tfidf_spark.settings import Settings

MOST_TEXT_BYTES = 128 << 20
"""The limit for one document, shared among the n-gram sizes."""

_BLANK_LINES = re.compile(r"\n\s*\n|\u2029")


def prepare_texts(documents: DataFrame, settings: Settings) -> DataFrame:
    """Documents after `--strip-html` and then `--split`, in one pass through Python."""
    if not settings.strip_html and not settings.split:
        return documents

    def prepared(batches: Batches) -> Iterator[pa.Table]:
        for table in rebatch(batches, settings.task_memory // 64):
            visible = _without_markup(table, bool(settings.field_weights)) if settings.strip_html else table
            yield _split(visible, settings.split) if settings.split else visible

    if settings.split:
        documents = documents.withColumn("id", F.col("id").cast("string"))
    text = T.ArrayType(T.StringType()) if settings.field_weights else T.StringType()
    types = types_of(documents.schema, "id", "text", "kept") | {"text": text}
    return map_tables(documents, prepared, schema_of(**types))


def _without_markup(table: pa.Table, has_fields: bool) -> pa.Table:
    """Each of a document's cells is parsed by itself, so that a tag left open in one cannot hide the next."""
    given = valid_texts(table)
    offsets, fields = flattened(given) if has_fields else (None, given)
    texts = pa.array(
        (
            None if cells is None else "\n\n".join(map(visible_text, filter(None, cells)))
            for cells in fields.to_pylist()
        ),
        pa.string(),
    )
    return table.set_column(1, "text", texts if offsets is None else to_lists(offsets, texts))


def _split(table: pa.Table, how: str) -> pa.Table:
    parts = [[None] if text is None else parts_of(text, how) for text in valid_texts(table).to_pylist()]
    lengths = np.array([len(part) for part in parts])
    rows = table.drop_columns("text").take(np.repeat(np.arange(len(table)), lengths))
    numbers = pa.array(positions_in_rows(offsets_of(lengths)) + 1).cast(pa.string())
    ids = pc.binary_join_element_wise(rows["id"].cast(pa.string()), numbers, "#")
    texts = pa.array(parts, pa.list_(pa.string())).flatten()
    return rows.set_column(0, "id", ids).add_column(1, "text", [texts])


def parts_of(text: str, how: str) -> list[str]:
    """A text's paragraphs, lines or chunks of words, but for blank ones. A blank text is its own one part."""
    if how.startswith("words:"):
        words, size = text.split(), int(how.removeprefix("words:"))
        parts = [" ".join(words[start : start + size]) for start in range(0, len(words), size)]
    else:
        plain = text.replace("\r\n", "\n").replace("\r", "\n")
        parts = plain.split("\n") if how == "line" else _BLANK_LINES.split(plain)
    return [part for part in parts if part.strip()] or [""]


def text_batches(batches: Batches, analyzer: Analyzer, task_memory: int) -> Iterator[pa.Table]:
    """Documents in tables that the analyzer can take within the memory of a task."""
    spelled = sum(range(analyzer.ngram_range[0], analyzer.ngram_range[1] + 1))  # N-grams repeat each byte so often.
    work_per_byte = 16 * spelled + 48
    if spelled > 1 and not (analyzer.of_characters or analyzer.gives_fingerprints):
        # Most n-grams of words are distinct, so a block's dictionary is that many times its text. The JVM holds it
        # in one piece, and pieces of tens of megabytes can overrun a small heap.
        work_per_byte = 128 * spelled
    budget, limit = task_memory // work_per_byte, MOST_TEXT_BYTES // analyzer.ngram_sizes
    for table in rebatch(batches, budget // 2):
        sizes = _text_bytes(table["text"])
        if sizes.max() > limit:
            can_split = not pa.types.is_nested(table["text"].type)
            raise InputError(
                f"The text of {listed([table['id'][int(sizes.argmax())].as_py()])} has {sizes.max():,} bytes, "
                f"and the limit is {limit:,}. Cut it into parts{' with --split' if can_split else ''}."
            )
        yield from (table[run] for run in runs_within(sizes, budget))


def _text_bytes(texts: pa.Array | pa.ChunkedArray) -> Array:
    """The size of each text. A list of terms or fields counts as a text with a space after each."""
    if not pa.types.is_nested(texts.type):
        return np.asarray(pc.binary_length(texts).fill_null(0))
    offsets, parts = flattened(texts)
    return np.diff(offsets_of(_text_bytes(parts) + 1)[offsets])


def valid_texts(table: pa.Table) -> pa.Array:
    """The texts, or lists of them, of some documents. Spark passes on bytes that are not UTF-8, so they stop here."""
    texts = as_array(table["text"])
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid:
        for name, text in zip(table["id"], texts, strict=True):
            try:
                text.as_py()
            except UnicodeDecodeError:
                message = f"The text of {listed([name.as_py()])} is not valid UTF-8. Decode it before it is stored."
                raise InputError(message) from None
    return texts
