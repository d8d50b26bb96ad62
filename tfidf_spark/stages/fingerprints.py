"""Short vectors that score as those of n-grams do, for a run that publishes no vocabulary.

A term is a 64-bit hash. Terms that stand in the same documents, as often in each, have the same weights there, so one
term can stand for them all. That is true of all the n-grams of a shared passage, and leaves a near-duplicate only a few
terms. Such terms are found by their *signature*: a hash of those documents and counts. The terms that a document has
to itself meet no other, so they become one as well.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, Materialized
from tfidf_spark.dataflow.exchange import Exchange, answers_to, exchanged
from tfidf_spark.dataflow.frames import pieces
from tfidf_spark.errors import InputError
from tfidf_spark.kernels.arrays import Array, Matrix, concatenated, from_lists, matrix_of, per_entry, to_lists
from tfidf_spark.kernels.hashing import factorize_integers, mixed
from tfidf_spark.kernels.measures import MEASURES
from tfidf_spark.kernels.search.keys import without_loners
from tfidf_spark.kernels.search.neighbors import Search
from tfidf_spark.kernels.search.rows import row_counts
from tfidf_spark.kernels.weights import idf_of
from tfidf_spark.search.buckets import with_shared_terms
from tfidf_spark.settings import Settings
from tfidf_spark.stages.counts import Counts, counts_in, terms_in
from tfidf_spark.stages.vectors import vector_schema, vector_table, weights_of
from tfidf_spark.stages.vocabulary import df_bounds

_BYTES_PER_REQUEST = 24
_MOST_SHARED_TERMS = 1 << 30
_OWN = 0
"""The signature of the terms that are in just one document."""


def can_do_without_vocabulary(settings: Settings) -> bool:
    """Few terms are quicker broadcast. The options named here need each term's spelling, cf, field or own place."""
    needs_terms = settings.max_features or settings.formulas.idf == "share" or settings.field_weights
    has_ngrams = settings.analyzer == "word" and settings.ngrams[1] > 1
    return has_ngrams and not (needs_terms or MEASURES[settings.measure].is_binary)


def vectors_that_may_pair(counts: Counts, settings: Settings) -> Materialized:
    """The vectors of those documents that share enough with the others to reach the threshold."""
    if counts.documents > _MOST_SHARED_TERMS:  # Each document's own term has an index after those.
        raise InputError(f"There are over {_MOST_SHARED_TERMS:,} documents. Run on parts, with --where.")
    return _with_indices(_with_signatures(counts, settings), vector_schema(counts), settings)


def _with_signatures(counts: Counts, settings: Settings) -> Materialized:
    """Those vectors, with a signature in place of each index. Blocks ask the buckets of their terms for them."""
    documents, first_rows, schema = counts.documents, counts.blocks.first_rows, vector_schema(counts)
    (least, most), mean_length = df_bounds(settings, documents), counts.tokens / documents
    df_type = np.min_scalar_type(max(block.rows for block in counts.blocks.sizes))

    def details(block: Block) -> dict[str, Array]:
        matrix = counts_in(block.table)
        rows = per_entry(first_rows[block.number] + np.arange(len(block.table)), matrix.indptr)
        marks = _sums(matrix.indices, mixed((rows << 32) + matrix.data), matrix.shape[1])
        return {"df": row_counts(matrix.indices, matrix.shape[1]).astype(df_type), "signature": marks}

    def weighed(block: Block, known: pa.Table) -> Block:
        df, signatures = known["df"].fill_null(1).to_numpy(), known["signature"].fill_null(_OWN).to_numpy()
        idf = idf_of(settings.formulas, documents, df, df) * ((df >= least) & (df <= most))
        # In order of signature, a norm is summed alike in every block, so that copies stay equal to the last bit.
        distinct, numbers = np.unique(signatures[df > 1], return_inverse=True)
        indices = np.full(len(df), len(distinct), np.int32)
        indices[df > 1] = numbers
        vectors = _merged(weights_of(block.table, indices, idf, mean_length, settings), settings.measure)
        table = _without_loners(vector_table(block.table, vectors, schema), len(distinct), settings)
        offsets, terms = from_lists(table["indices"])
        of_terms = np.append(distinct, np.uint64(_OWN))[terms]
        return Block(table.set_column(1, "indices", to_lists(offsets, of_terms)), tallies={"weights": len(terms)})

    no_answers = pa.schema({"df": pa.int32(), "signature": pa.uint64()}).empty_table()
    buckets = pieces(counts.dictionary_bytes, settings.task_memory // 8)
    exchange = Exchange(terms_in, _answer_with_signatures, no_answers, buckets, details_of=details)
    return exchanged(counts.blocks, exchange, weighed, schema, settings.task_memory).materialize()


def _answer_with_signatures(_: int, __: pa.Table | None, requests: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """A signature is a sum over documents, so each block's part of it can be added up here."""
    asked, numbers, df = _added_up(requests)
    signatures = _sums(numbers, asked["signature"].to_numpy(), len(df))
    yield _answers_if_shared(asked, numbers, df, {"df": df, "signature": signatures})


def _with_indices(signed: Materialized, schema: T.StructType, settings: Settings) -> Materialized:
    """Vectors with an index for each signature. One that no other of them has counts among a document's own."""
    weights, first_rows = signed.tallies["weights"], signed.first_rows
    buckets = pieces(weights * _BYTES_PER_REQUEST, settings.task_memory // 8)
    # Bucket b has the indices b, b + buckets and so on. This leaves room for twice an even share of all requests.
    shared_terms = min(2 * weights + 64 * buckets, _MOST_SHARED_TERMS)

    def details(block: Block) -> dict[str, Array]:
        numbers, signatures = _signatures_in(block.table)
        return {"df": np.where(signatures == _OWN, 0, row_counts(numbers, len(signatures)))}

    def indexed(block: Block, known: pa.Table) -> Block:
        offsets, values = from_lists(block.table["values"])
        indices = known["index"].fill_null(-1).to_numpy()[_signatures_in(block.table)[0]]
        own = per_entry(shared_terms + first_rows[block.number] + np.arange(len(block.table)), offsets)
        vectors = _merged(matrix_of(offsets, np.where(indices < 0, own, indices), values, 2**31 - 1), settings.measure)
        table = block.table.set_column(1, "indices", to_lists(vectors.indptr, vectors.indices.astype(np.int32)))
        table = table.set_column(2, "values", to_lists(vectors.indptr, vectors.data))
        return Block(_without_loners(table, shared_terms, settings))

    answer = partial(_answer_with_indices, buckets, shared_terms)
    no_answers = pa.schema({"index": pa.int32()}).empty_table()
    exchange = Exchange(lambda rows: pa.array(_signatures_in(rows)[1]), answer, no_answers, buckets, details_of=details)
    vectors = exchanged(signed, exchange, indexed, schema, settings.task_memory).materialize()
    return with_shared_terms(vectors, shared_terms)


def _answer_with_indices(
    buckets: int, shared_terms: int, bucket: int, _: pa.Table | None, requests: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    """As in a vocabulary, the commonest come first. Hashing gives each bucket about the same mix of them."""
    asked, numbers, df = _added_up(requests)
    shared = np.flatnonzero(df > 1)
    if len(shared) * buckets > shared_terms:
        raise InputError(f"Over {shared_terms:,} passages are in several documents. Run on parts, with --where.")
    indices = np.zeros(len(df), np.int32)
    indices[shared[np.argsort(-df[shared], kind="stable")]] = np.arange(len(shared)) * buckets + bucket
    yield _answers_if_shared(asked, numbers, df, {"index": indices})


def _added_up(requests: Iterator[pa.Table]) -> tuple[pa.Table, Array, Array]:
    """A bucket's requests, the number of each one's key, and each key's df."""
    asked = concatenated(requests).combine_chunks()
    numbers = factorize_integers(asked["key"].to_numpy())[0]
    return asked, numbers, np.bincount(numbers, asked["df"]).astype(np.int32)


def _answers_if_shared(asked: pa.Table, numbers: Array, df: Array, by_key: dict[str, Array]) -> pa.Table:
    answered = np.flatnonzero((df > 1)[numbers])
    return answers_to(asked.select(["block", "place"]).take(answered), pa.table(by_key).take(numbers[answered]))


def _signatures_in(table: pa.Table) -> tuple[Array, Array]:
    """Each entry's number among a block's distinct signatures, and those."""
    signatures = from_lists(table["indices"])[1]
    numbers, firsts = factorize_integers(signatures)
    return numbers, signatures[firsts]


def _sums(numbers: Array, hashes: Array, count: int) -> Array:
    """The sum of the hashes with each number, modulo 2⁶⁴."""
    sums = np.zeros(count, np.uint64)
    np.add.at(sums, numbers, hashes)
    return sums


def _merged(vectors: Matrix, measure: str) -> Matrix:
    """One entry for those of a row that have the same index. It adds as much to the row's size as they do."""
    multiplies = MEASURES[measure].multiplies
    vectors.data = vectors.data**2 if multiplies else vectors.data.copy()
    vectors.sum_duplicates()
    vectors.data = np.sqrt(vectors.data) if multiplies else vectors.data
    return vectors


def _without_loners(vectors: pa.Table, shared_terms: int, settings: Settings) -> pa.Table:
    return without_loners(Search(settings.measure, settings.threshold), shared_terms, vectors)
