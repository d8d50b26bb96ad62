"""Scores for the pairs that a user lists."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.columns import find_name
from tfidf_spark.dataflow.blocks import BLOCK_BYTES, Block, Blocks, Materialized, to_blocks
from tfidf_spark.dataflow.frames import Batches, column, schema_of, types_of, without
from tfidf_spark.dataflow.session import materialize
from tfidf_spark.errors import InputError, listed
from tfidf_spark.kernels.arrays import from_lists, pack, rebatch, to_lists, unpack
from tfidf_spark.kernels.search.given import score_pairs
from tfidf_spark.kernels.search.neighbors import Search
from tfidf_spark.search.merging import merged
from tfidf_spark.settings import Settings
from tfidf_spark.stages.pairs import score_columns, with_named_terms
from tfidf_spark.stages.vocabulary import Vocabulary

NEEDS_BOTH_ENDS = "Give each pair an id and a neighbor_id, in columns of those names."

_ENDS = ("id", "neighbor_id")
_PACKED = {"indices": np.int32, "values": np.float64}
_NAMED = 5


def listed_pairs(frame: DataFrame) -> DataFrame:
    """A frame's id and neighbor_id as text, evaluated once."""
    names = [find_name(end, frame.columns, "--pairs") for end in _ENDS]
    if None in names:
        raise InputError(f"--pairs has the columns {listed(frame.columns)}. {NEEDS_BOTH_ENDS}")
    return materialize(frame.select(*(column(name).cast("string") for name in filter(None, names))).toDF(*_ENDS))


def scored_pairs(
    given: DataFrame, corpora: list[Materialized], vocabulary: Vocabulary | None, settings: Settings
) -> Blocks:
    """id, neighbor_id, rank, score and perhaps shared_terms, once for each pair. A rank is among an id's own pairs."""
    sides = dict(zip(_ENDS, (corpora[0], corpora[-1]), strict=True))
    for end, corpus in zip(_ENDS, ("INPUT", "OTHER" if len(corpora) > 1 else "INPUT"), strict=True):
        _require_known(given, end, sides[end], corpus)
    pairs = given.select(*(_typed(end, vectors).alias(end) for end, vectors in sides.items())).distinct()
    for end, vectors in sides.items():
        # Spark cannot tell how large the vectors are, and must not broadcast them.
        pairs = pairs.join(_packed(vectors, end).hint("merge"), end, "inner")
    search = Search(settings.measure, explain=settings.explain)

    def scored(batches: Batches) -> Iterator[Block]:
        for table in rebatch(batches, 4 * BLOCK_BYTES):
            scores = score_pairs(search, *(_unpacked(table, end) for end in _ENDS))
            yield Block(pa.table([*table.select(_ENDS).columns, *scores.columns], [*_ENDS, *scores.column_names]))

    found = to_blocks(pairs, scored, schema_of(**types_of(pairs.schema, *_ENDS), **score_columns(settings)))
    if settings.threshold is not None:
        sign, threshold = (-1 if settings.is_distance else 1), settings.threshold
        found = found.map_tables(lambda table: table.filter(sign * table["score"].to_numpy() >= sign * threshold))
    best = merged(found, settings.last_rank, settings.is_distance, settings.task_memory)
    return with_named_terms(best, vocabulary, settings.task_memory)


def _typed(end: str, vectors: Materialized) -> Column:
    """A column of texts in the type of these documents' ids. A text that is no such value gives null."""
    return F.expr(f"try_cast({end} AS {vectors.schema['id'].dataType.simpleString()})")


def _require_known(given: DataFrame, end: str, vectors: Materialized, corpus: str) -> None:
    unknown = without(given.select(_typed(end, vectors).alias("id"), F.col(end).alias("text")), vectors.to_rows("id"))
    if texts := [row["text"] or "" for row in unknown.select("text").distinct().orderBy("text").take(_NAMED + 1)]:
        raise InputError(
            f"The column {end!r} of --pairs has ids that no document of {corpus} has: {listed(texts[:_NAMED])}"
            f"{' and more' if texts[_NAMED:] else ''}. Remove those pairs, or add their documents."
        )


def _packed(vectors: Materialized, end: str) -> DataFrame:
    """Vectors for a join. Spark copies a binary value at once, but converts an array element by element."""

    def packed(table: pa.Table) -> pa.Table:
        return pa.table([table["id"], *(pack(*from_lists(table[name])) for name in _PACKED)], schema.names)

    schema = schema_of(**{end: vectors.schema["id"].dataType}, **{f"{end}_{name}": T.BinaryType() for name in _PACKED})
    return vectors.map_tables(packed, schema).to_rows()


def _unpacked(pairs: pa.Table, end: str) -> pa.Table:
    return pa.table({name: to_lists(*unpack(pairs[f"{end}_{name}"], kind)) for name, kind in _PACKED.items()})
