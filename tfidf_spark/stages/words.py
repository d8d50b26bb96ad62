"""Words as documents. Their counts and vectors have the usual form, so the usual stages take them from there."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from scipy import sparse

from tfidf_spark.dataflow.blocks import Block, Blocks, in_order_of_id, to_blocks
from tfidf_spark.dataflow.frames import Batches, map_tables, schema_of
from tfidf_spark.dataflow.lookup import fits_broadcast
from tfidf_spark.errors import InputError
from tfidf_spark.kernels.arrays import as_array, factorize, matrix_of, offsets_of, per_entry, rebatch
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.kernels.text.tokens import Tokens
from tfidf_spark.settings import Settings
from tfidf_spark.stages.counts import Counts, counts_block
from tfidf_spark.stages.frequencies import document_frequencies
from tfidf_spark.stages.texts import text_batches, valid_texts
from tfidf_spark.stages.vectors import vector_blocks, weigh_counts
from tfidf_spark.stages.vocabulary import Vocabulary, fit_vocabulary


def word_vectors(
    documents: DataFrame, counts: Counts, words: Vocabulary, analyzer: Analyzer, settings: Settings
) -> tuple[Counts, Vocabulary, Blocks]:
    """The words' counts by context, the vocabulary that names the contexts, and each word's vector."""
    if isinstance(settings.context, int):
        entries = _neighbor_counts(documents, analyzer, settings.context, settings.task_memory)
        entries = entries.join(_for_join(words, settings, "term").toDF("context"), "context", "left_semi")
        entries = entries.groupBy("term", "context").agg(F.sum("count").alias("count"))
    else:
        entries = counts.plain().select("term", F.col("id").cast("string").alias("context"), "count")
    rows = entries.groupBy("term").agg(F.sort_array(F.collect_list(F.struct("context", "count"))).alias("contexts"))
    word_counts = _as_counts(words.blocks.to_rows("term").join(rows, "term", "left"), settings.task_memory)
    if not word_counts.tokens:
        raise InputError("No word has another beside it. Use longer documents, or --context document.")

    # Pruning chose the words. Their contexts all stay.
    unpruned = replace(settings, min_df=None, max_df=None, max_features=None)
    transposes = settings.context == "document" and settings.weighting != "ppmi"
    fitting = replace(unpruned, idf="none") if transposes else unpruned
    contexts = fit_vocabulary(document_frequencies([word_counts], settings.task_memory), [word_counts], fitting)
    if transposes:
        by_document = weigh_counts(counts, words, settings).to_rows()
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


def _as_counts(rows: DataFrame, task_memory: int) -> Counts:
    def counted(batches: Batches) -> Iterator[Block]:
        for table in rebatch(batches, task_memory // 32):
            lists = as_array(table["contexts"])
            offsets, entries = offsets_of(lists.value_lengths().fill_null(0).to_numpy()), lists.flatten()
            numbers, contexts = factorize(entries.field("context"))
            counts = matrix_of(offsets, numbers, entries.field("count").to_numpy(), len(contexts))
            yield counts_block(table.select(["id"]), counts, contexts)

    documents = in_order_of_id(rows.withColumnRenamed("term", "id"))
    return Counts.of(to_blocks(documents, counted, schema_of(id=T.StringType())).materialize())


def _transposed(vectors: DataFrame, words: Vocabulary, contexts: Vocabulary, settings: Settings) -> Blocks:
    places = _for_join(contexts, settings, "term", "index").toDF("context", "place")
    placed = vectors.join(places, vectors["id"].cast("string") == places["context"], "inner")
    entries = placed.select("place", F.inline(F.arrays_zip("indices", "values")).alias("index", "weight"))
    rows = entries.groupBy("index").agg(F.sort_array(F.collect_list(F.struct("place", "weight"))).alias("row"))
    transposed = (
        words.blocks.to_rows("index", "term")
        .join(rows, "index", "left")
        .select(
            F.col("term").alias("id"),
            F.coalesce("row.place", F.array().cast("array<int>")).alias("indices"),
            F.coalesce("row.weight", F.array().cast("array<double>")).alias("values"),
        )
    )
    return vector_blocks(transposed)


def _for_join(vocabulary: Vocabulary, settings: Settings, *columns: str) -> DataFrame:
    is_small = fits_broadcast(vocabulary.blocks, settings.task_memory // 4)  # Spark's hash table is not as compact.
    return vocabulary.blocks.to_rows(*columns).hint("broadcast" if is_small else "merge")
