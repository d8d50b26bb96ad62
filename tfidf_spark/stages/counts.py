"""Each document's term counts.

A block of counts is complete in itself: its `terms` refer to a dictionary of its own. So tokens never enter the JVM.
Where documents have fields, each one's entries come field by field, and `field_sizes` says how many each field has.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, Materialized, to_blocks
from tfidf_spark.dataflow.frames import Batches, schema_of, types_of
from tfidf_spark.kernels.arrays import (
    Array,
    Matrix,
    as_array,
    from_lists,
    matrix_of,
    narrowed,
    offsets_of,
    per_entry,
    to_lists,
)
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.stages.texts import text_batches, valid_texts


@dataclass(frozen=True)
class Counts:
    """The counts of a corpus, and its size."""

    blocks: Materialized  # The schema has `id` and perhaps `kept`. Read the rest with `counts_in` and `terms_in`.
    null_texts: int = 0
    without_terms: int = 0  # Null texts are included.
    tokens: int = 0
    dictionary_bytes: int = 0

    @classmethod
    def of(cls, blocks: Materialized) -> "Counts":
        return cls(blocks, **blocks.tallies)

    @property
    def documents(self) -> int:
        return self.blocks.rows

    def plain(self) -> DataFrame:
        """The same counts with a row for each term of each document: id, term, count."""

        def entries(table: pa.Table) -> pa.Table:
            counts = counts_in(table)
            ids = table["id"].take(per_entry(np.arange(len(table)), counts.indptr))
            return pa.table({"id": ids, "term": terms_in(table).take(counts.indices), "count": counts.data.astype(int)})

        schema = schema_of(**types_of(self.blocks.schema, "id"), term=T.StringType(), count=T.LongType())
        return self.blocks.map_tables(entries, schema).to_rows()


def count_terms(documents: DataFrame, analyzer: Analyzer, task_memory: int) -> Counts:
    """Count each document's terms. This is the one time that the documents are evaluated.

    Their partitions must give the same rows in the same order if Spark runs a task again, as files do.
    """
    if has_fields := "fields" in documents.columns:
        documents = documents.drop("text").withColumnRenamed("fields", "text")

    def counted(batches: Batches) -> Iterator[Block]:
        for table in text_batches(batches, analyzer, task_memory):
            rest, texts = table.drop_columns("text"), valid_texts(table)
            if has_fields:
                yield fields_block(rest, texts.flatten(), analyzer)
            else:
                yield counts_block(rest, *analyzer.count(texts), texts.null_count)

    schema = schema_of(**types_of(documents.schema, "id", "kept"))
    return Counts.of(to_blocks(documents, counted, schema).materialize())


def counts_block(documents: pa.Table, counts: Matrix, terms: pa.Array, null_texts: int = 0) -> Block:
    """Documents with their counts, given as a matrix with a column for each of these terms."""
    coded = pa.DictionaryArray.from_arrays(narrowed(counts.indices), terms, safe=False)
    table = documents.append_column("terms", to_lists(counts.indptr, coded))
    table = table.append_column("counts", to_lists(counts.indptr, narrowed(counts.data)))
    tallies = {
        "null_texts": null_texts,
        "without_terms": int((np.diff(counts.indptr) == 0).sum()),
        "tokens": int(counts.data.sum(dtype=np.int64)),
        "dictionary_bytes": terms.nbytes + 16 * len(terms),  # Each term will get its df and its cf.
    }
    return Block(table, tallies=tallies)


def fields_block(documents: pa.Table, texts: pa.Array, analyzer: Analyzer) -> Block:
    """Documents with their counts, given the texts of each one's fields in turn."""
    counts, terms = analyzer.count(texts)
    fields = len(texts) // len(documents)
    sizes = to_lists(np.arange(0, len(texts) + 1, fields), np.diff(counts.indptr))
    by_document = matrix_of(counts.indptr[::fields], counts.indices, counts.data, len(terms))
    null_texts = int(np.asarray(texts.is_null()).reshape(-1, fields).all(axis=1).sum())
    return counts_block(documents.append_column("field_sizes", sizes), by_document, terms, null_texts)


def terms_in(block: pa.Table) -> pa.Array:
    """The distinct terms of a block of counts."""
    return as_array(block["terms"]).values.dictionary


def counts_in(block: pa.Table) -> Matrix:
    """A block's counts, with a row for each document and a column for each of its terms."""
    counts = _entries_in(block, from_lists(block["counts"])[0])
    if "field_sizes" in block.column_names:  # A term may stand in several of a document's fields.
        counts = counts.copy()
        counts.sum_duplicates()
    return counts


def field_counts_in(block: pa.Table) -> Matrix:
    """The same with a row for each field of each document."""
    return _entries_in(block, offsets_of(from_lists(block["field_sizes"])[1]))


def _entries_in(block: pa.Table, offsets: Array) -> Matrix:
    columns = as_array(block["terms"]).flatten().indices.to_numpy()
    return matrix_of(offsets, columns, from_lists(block["counts"])[1].astype(np.uint32), len(terms_in(block)))
