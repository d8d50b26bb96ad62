"""Vectors of n-grams with no vocabulary, for a run that publishes none.

A term is a 64-bit hash. Each block asks the buckets of its terms for their df, and gets an index for those that are
in another document too. Most n-grams are not. A document's own terms meet no other, so one term can stand for them.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tfidf_spark.dataflow.blocks import Block, Materialized
from tfidf_spark.dataflow.exchange import Exchange, answers_to, exchanged
from tfidf_spark.dataflow.frames import pieces
from tfidf_spark.errors import InputError
from tfidf_spark.kernels.arrays import Matrix, concatenated, matrix_of, offsets_of, per_entry
from tfidf_spark.kernels.hashing import factorize_integers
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

_BYTES_PER_TERM = 24  # This is what `dictionary_bytes` counts for one.
_MOST_SHARED_TERMS = 1 << 30


def can_do_without_vocabulary(settings: Settings) -> bool:
    """Few terms are quicker broadcast. The options named here need each term's spelling, cf, or own place."""
    needs_terms = settings.max_features or settings.formulas.idf == "share" or MEASURES[settings.measure].is_binary
    return settings.analyzer == "word" and settings.ngrams[1] > 1 and not needs_terms


def vectors_that_may_pair(counts: Counts, settings: Settings) -> Materialized:
    """The vectors of those documents that share enough with the others to reach the threshold."""
    buckets, documents = pieces(counts.dictionary_bytes, settings.task_memory // 8), counts.documents
    if documents > _MOST_SHARED_TERMS:  # Each document's own term has an index after those.
        raise InputError(f"There are over {_MOST_SHARED_TERMS:,} documents. Run on parts, with --where.")
    # Bucket b has the indices b, b + buckets and so on. This leaves room for twice an even share of all requests.
    shared_terms = min(2 * counts.dictionary_bytes // _BYTES_PER_TERM + 64 * buckets, _MOST_SHARED_TERMS)
    first_rows, df_type = counts.blocks.first_rows, np.min_scalar_type(max(each.rows for each in counts.blocks.sizes))
    (least, most), mean_length = df_bounds(settings, documents), counts.tokens / documents
    search, schema = Search(settings.measure, settings.threshold), vector_schema(counts)

    def requests(block: pa.Table) -> pa.Table:
        terms = terms_in(block)
        return pa.table({"key": terms, "df": row_counts(counts_in(block).indices, len(terms)).astype(df_type)})

    def answer(bucket: int, _: pa.Table | None, stream: Iterator[pa.Table]) -> Iterator[pa.Table]:
        asked = concatenated(stream).combine_chunks()
        numbers, _ = factorize_integers(asked["key"].to_numpy())
        df = np.bincount(numbers, asked["df"]).astype(np.int32)
        shared = np.flatnonzero(df > 1)
        if len(shared) * buckets > shared_terms:
            raise InputError(f"Over {shared_terms:,} n-grams are in several documents. Run on parts, with --where.")
        # As in a vocabulary, the commonest come first. Hashing gives each bucket about the same mix of them.
        indices = np.zeros(len(df), np.int32)
        indices[shared[np.argsort(-df[shared], kind="stable")]] = np.arange(len(shared)) * buckets + bucket
        answered = np.flatnonzero((df > 1)[numbers])
        known = pa.table({"index": indices[numbers[answered]], "df": df[numbers[answered]]})
        yield answers_to(asked.select(["block", "place"]).take(answered), known)

    def weighed(block: Block, known: pa.Table) -> Block:
        df, indices = known["df"].fill_null(1).to_numpy(), known["index"].fill_null(0).to_numpy()
        indices = np.where(df > 1, indices, shared_terms + np.arange(len(df), dtype=np.int32))
        idf = idf_of(settings.formulas, documents, df, df) * ((df >= least) & (df <= most))
        vectors = weights_of(block.table, indices, idf, mean_length, settings)
        vectors = _own_terms_as_one(vectors, shared_terms, first_rows[block.number], settings.measure)
        return Block(without_loners(search, shared_terms, vector_table(block.table, vectors, schema)))

    no_answers = pa.schema({"index": pa.int32(), "df": pa.int32()}).empty_table()
    exchange = Exchange(requests, answer, no_answers, buckets)
    vectors = exchanged(counts.blocks, exchange, weighed, schema, settings.task_memory).materialize()
    return with_shared_terms(vectors, shared_terms)


def _own_terms_as_one(vectors: Matrix, shared_terms: int, first_row: int, measure: str) -> Matrix:
    """Each row with one term, which no other has, in place of its last ones. It adds as much to the row's size."""
    rows, power = per_entry(np.arange(vectors.shape[0]), vectors.indptr), 1 + MEASURES[measure].multiplies
    is_own = vectors.indices >= shared_terms
    weights = np.bincount(rows[is_own], vectors.data[is_own] ** power, vectors.shape[0]) ** (1 / power)
    stays = ~is_own
    owners = np.flatnonzero(weights)
    stays[last := vectors.indptr[owners + 1] - 1] = True
    vectors.indices[last], vectors.data[last] = shared_terms + first_row + owners, weights[owners]
    return matrix_of(offsets_of(stays)[vectors.indptr], vectors.indices[stays], vectors.data[stays], vectors.shape[1])
