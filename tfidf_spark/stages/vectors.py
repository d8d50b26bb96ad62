"""Vectors: idf joined back to the counts, or rows that were computed before."""

from collections.abc import Iterator
from dataclasses import astuple
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import BLOCK_BYTES, Block, Blocks, Materialized, in_order_of_id, to_blocks
from tfidf_spark.dataflow.frames import Batches, column, schema_of, types_of
from tfidf_spark.dataflow.lookup import join_back
from tfidf_spark.errors import InputError, listed
from tfidf_spark.kernels.arrays import Array, Matrix, from_lists, offsets_of, rebatch, to_lists
from tfidf_spark.kernels.weights import sum_fields, weigh, weigh_bm25_queries
from tfidf_spark.settings import Settings
from tfidf_spark.stages.counts import Counts, counts_in, field_counts_in, terms_in
from tfidf_spark.stages.vocabulary import Vocabulary

VECTOR: dict[str, T.DataType] = {"indices": T.ArrayType(T.IntegerType()), "values": T.ArrayType(T.DoubleType())}

_WEIGHT_RANGE = (1e-50, 1e50)  # Squares and their sums stay far from a float's limits.
_MODEL = "tfidf_spark.model"
"""The key, in the metadata of the column `indices`, that says which model gave the indices their meaning."""


def weigh_counts(counts: Counts, vocabulary: Vocabulary, settings: Settings, are_bm25_queries: bool = False) -> Blocks:
    """id, indices, values and the carried columns."""
    schema, mean_length = vector_schema(counts), vocabulary.mean_length
    schema["indices"].metadata = {_MODEL: _identity(vocabulary, settings)}

    def weighed(block: Block, known: pa.Table) -> Block:
        indices, idf = known["index"].fill_null(-1).to_numpy(), known["idf"].fill_null(0).to_numpy()
        if are_bm25_queries:
            vectors = weigh_bm25_queries(counts_in(block.table), indices, idf)
        else:
            vectors = weights_of(block.table, indices, idf, mean_length, settings)
        return _tallied(vector_table(block.table, vectors, schema))

    memory = settings.task_memory
    return join_back(counts.blocks, terms_in, vocabulary.blocks, "term", weighed, schema, memory, ["index", "idf"])


def weights_of(counts: pa.Table, indices: Array, idf: Array, mean_length: float, settings: Settings) -> Matrix:
    """The vectors of a block of counts, given the index and the idf of each of its terms."""
    rows = field_counts_in(counts) if settings.field_weights else counts_in(counts)
    vectors = weigh(settings.formulas, rows, indices, idf, mean_length)
    return sum_fields(vectors, settings.field_weights) if settings.field_weights else vectors


def vector_schema(counts: Counts) -> T.StructType:
    kept = types_of(counts.blocks.schema, "kept").get("kept", T.StructType())
    assert isinstance(kept, T.StructType)
    return schema_of(**types_of(counts.blocks.schema, "id"), **VECTOR, **types_of(kept, *kept.names))


def vector_table(counts: pa.Table, vectors: Matrix, schema: T.StructType) -> pa.Table:
    """A block of counts with these vectors in their place."""
    carried = counts["kept"].flatten() if "kept" in counts.column_names else []
    return pa.table([counts["id"], *_lists(vectors.indptr, vectors.indices, vectors.data), *carried], schema.names)


def vector_blocks(vectors: DataFrame) -> Materialized:
    """Rows of id, indices, values and any other columns, evaluated once and checked."""

    def checked(batches: Batches) -> Iterator[Block]:
        for table in rebatch(batches, BLOCK_BYTES):
            indices, values = _lists(*_checked(table))
            yield _tallied(table.set_column(1, "indices", indices).set_column(2, "values", values))

    lists = [F.col(name).cast(kind).alias(name) for name, kind in VECTOR.items()]
    typed = vectors.select("id", *lists, *map(column, carried_columns(vectors.schema)))
    return to_blocks(in_order_of_id(typed), checked).materialize()


def carried_columns(vectors: T.StructType) -> list[str]:
    return [name for name in vectors.names if name not in ("id", *VECTOR)]


def require_one_model(*tables: T.StructType, model: tuple[Vocabulary, Settings] | None = None) -> None:
    """Refuse vectors whose indices mean different terms. A model still fits the vectors that it gave before it grew."""
    known = [field.metadata.get(_MODEL, []) for schema in tables for field in schema if field.name == "indices"]
    known += [_identity(*model)] if model else []
    if any(len(set(parts)) > 1 for pair in combinations(known, 2) for parts in zip(*pair, strict=False)):
        raise InputError(
            "The vectors come from different models, so their indices mean different terms. Transform all documents "
            "with one model, and pass that one; `with_terms_of` adds new terms to it."
        )


def _identity(vocabulary: Vocabulary, settings: Settings) -> list[str]:
    weighting = " ".join(map(str, astuple(settings.formulas) + settings.field_weights))
    return [f"{vocabulary.documents} {vocabulary.mean_length} {weighting}", *vocabulary.fingerprints]


def _lists(offsets: Array, terms: Array, weights: Array) -> tuple[pa.Array, pa.Array]:
    return to_lists(offsets, terms.astype(np.int32, copy=False)), to_lists(offsets, weights)


def _tallied(vectors: pa.Table) -> Block:
    lengths = pc.list_value_length(vectors["indices"]).to_numpy()
    return Block(vectors, tallies={"weights": int(lengths.sum()), "empty": int((lengths == 0).sum())})


def _checked(table: pa.Table) -> tuple[Array, Array, Array]:
    """Vectors without stored zeros. The kernels rely on all that is checked here."""
    (offsets, terms), (ends, weights) = from_lists(table["indices"]), from_lists(table["values"])
    is_bad = (offsets != ends)[1:] | table["id"].is_null().to_numpy()
    if not is_bad.any():
        ascends = np.append(True, terms[1:] > terms[:-1])[: len(terms)]
        ascends[offsets[:-1][np.diff(offsets) > 0]] = True
        in_range = ((weights >= _WEIGHT_RANGE[0]) & (weights <= _WEIGHT_RANGE[1])) | (weights == 0)
        is_bad[np.searchsorted(offsets, np.flatnonzero(~(ascends & in_range & (terms >= 0))), "right") - 1] = True
    if is_bad.any():
        raise InputError(
            f"The vector of {listed([table['id'][int(is_bad.argmax())].as_py()])} is malformed. It needs an id, "
            "ascending indices from 0, and as many values, each 0 or from 1e-50 to 1e50."
        )
    if weights.all():
        return offsets, terms, weights
    return offsets_of(weights > 0)[offsets], terms[weights > 0], weights[weights > 0]
