"""Words as documents. Their counts and vectors have the usual form, so the usual stages take them from there."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from scipy import sparse

from tfidf_spark.errors import InputError
from tfidf_spark.kernels.arrays import Matrix, matrix_of, number, offsets_of, per_entry, rebatch, whole
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.kernels.text.tokens import Tokens
from tfidf_spark.settings import Settings
from tfidf_spark.stages.counts import Counts, pack_counts
from tfidf_spark.stages.documents import text_batches, valid_texts
from tfidf_spark.stages.frames import Batches, map_tables, schema_of
from tfidf_spark.stages.packing import pack_vectors, unpack_vectors
from tfidf_spark.stages.vectors import weigh_counts
from tfidf_spark.stages.vocabulary import Vocabulary, document_frequencies, fit_vocabulary


def word_vectors(
    documents: DataFrame, counts: Counts, words: Vocabulary, analyzer: Analyzer, settings: Settings
) -> tuple[Counts, Vocabulary, DataFrame]:
    """The words' counts by context, the vocabulary that names the contexts, and each word's packed vector."""
    known = words.for_join(settings.task_memory, "term")
    if isinstance(settings.context, int):
        entries = _neighbor_counts(documents, analyzer, settings.context, settings.task_memory)
        entries = entries.join(known.toDF("context"), "context", "left_semi")
        entries = entries.groupBy("term", "context").agg(F.sum("count").alias("count"))
    else:
        entries = counts.plain().select("term", F.col("id").cast("string").alias("context"), "count")
    rows = entries.groupBy("term").agg(F.collect_list(F.struct("context", "count")).alias("contexts"))
    word_counts = _packed(words.frame.select("term").join(rows, "term", "left"), settings.task_memory)
    if not word_counts.tokens:
        raise InputError("No word has another beside it. Use longer documents, or --context document.")

    # Pruning chose the words. Their contexts all stay.
    unpruned = replace(settings, min_df=None, max_df=None, max_features=None)
    transposes = settings.context == "document" and settings.weighting != "ppmi"
    fitting = replace(unpruned, idf="none") if transposes else unpruned
    contexts = fit_vocabulary(document_frequencies([word_counts]), [word_counts], fitting)
    if transposes:
        by_document = unpack_vectors(weigh_counts(counts, words, settings))
        return word_counts, contexts, _transposed(by_document, words, contexts, settings)
    return word_counts, contexts, weigh_counts(word_counts, contexts, settings)


def window_counts(words: Tokens, reach: int) -> sparse.coo_array:
    """How often each word has each other within `reach` places either side, inside one text."""
    texts, size = per_entry(np.arange(len(words.offsets) - 1), words.offsets), len(words.terms)
    counts = sparse.csr_array((size, size), dtype=np.int64)
    for gap in range(1, reach + 1):
        inside = texts[gap:] == texts[:-gap]
        ends = words.numbers[:-gap][inside], words.numbers[gap:][inside]
        counts += sparse.csr_array((np.ones(len(ends[0]), np.int64), ends), shape=counts.shape)
    return (counts + counts.T).tocoo()


def _neighbor_counts(documents: DataFrame, analyzer: Analyzer, reach: int, task_memory: int) -> DataFrame:
    def counted(batches: Batches) -> Iterator[pa.Table]:
        for table in text_batches(batches, analyzer, task_memory // max(1, reach // 4)):
            words = analyzer.words(valid_texts(table))
            counts = window_counts(words, reach)
            terms, contexts = words.terms.take(counts.row), words.terms.take(counts.col)
            yield pa.table({"term": terms, "context": contexts, "count": counts.data})

    return map_tables(documents, counted, schema_of(term=T.StringType(), context=T.StringType(), count=T.LongType()))


def _packed(rows: DataFrame, task_memory: int) -> Counts:
    def counted(batches: Batches) -> Iterator[tuple[pa.Table, Matrix, pa.Array]]:
        for table in rebatch(batches, task_memory // 32):
            lists = whole(table["contexts"])
            offsets, entries = offsets_of(lists.value_lengths().fill_null(0).to_numpy()), lists.flatten()
            numbers, contexts = number(entries.field("context"))
            yield (table, matrix_of(offsets, numbers, entries.field("count").to_numpy(), len(contexts)), contexts)

    return pack_counts(rows.withColumnRenamed("term", "id"), counted)


def _transposed(vectors: DataFrame, words: Vocabulary, contexts: Vocabulary, settings: Settings) -> DataFrame:
    places = contexts.for_join(settings.task_memory, "term", "index").toDF("context", "place")
    placed = vectors.join(places, vectors["id"].cast("string") == places["context"], "inner")
    entries = placed.select("place", F.inline(F.arrays_zip("indices", "values")).alias("index", "weight"))
    rows = entries.groupBy("index").agg(F.sort_array(F.collect_list(F.struct("place", "weight"))).alias("row"))
    transposed = words.frame.join(rows, "index", "left").select(
        F.col("term").alias("id"),
        F.coalesce("row.place", F.array().cast("array<int>")).alias("indices"),
        F.coalesce("row.weight", F.array().cast("array<double>")).alias("values"),
    )
    return pack_vectors(transposed)
