"""df by term."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, Materialized, union_of_blocks
from tfidf_spark.dataflow.frames import schema_of, tasks_for
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.dataflow.shuffle import hashed, map_buckets, shuffled, tables_of
from tfidf_spark.kernels.arrays import concatenated
from tfidf_spark.kernels.hashing import factorize_texts
from tfidf_spark.stages.counts import Counts, counts_in, terms_in

FREQUENCIES = schema_of(term=T.StringType(), df=T.LongType(), cf=T.LongType())
LEAST_TASK_BYTES = 16 << 20
"""Fewer terms than make this many bytes are not worth another task."""


def document_frequencies(corpora: Sequence[Counts], task_memory: int) -> Materialized:
    """term, df, cf: each block's own frequencies, added up in buckets by the hash of the term."""
    counts, size = union_of_blocks([each.blocks for each in corpora]), sum(each.dictionary_bytes for each in corpora)
    buckets = tasks_for(size, LEAST_TASK_BYTES, task_memory // 8, cores_of(counts.spark))
    dealt = counts.map(lambda blocks: hashed(map(_in_block, tables_of(blocks)), "term", buckets, task_memory))
    return map_buckets(shuffled([dealt], buckets), _added_up, FREQUENCIES).materialize()


def _in_block(block: pa.Table) -> pa.Table:
    counts, terms = counts_in(block), terms_in(block)
    columns = counts.indices.astype(np.intp)
    df, cf = np.bincount(columns, minlength=len(terms)), np.bincount(columns, counts.data, len(terms))
    # `take` copies the terms, so that the rest of their block is freed.
    return pa.table({"term": terms.take(np.arange(len(terms))), "df": df, "cf": cf.astype(np.int64)})


def _added_up(_: int, blocks: Iterator[Block]) -> Iterator[Block]:
    table = concatenated(tables_of(blocks))
    numbers, terms = factorize_texts(table["term"])
    sums = {name: np.bincount(numbers, table[name]).astype(np.int64) for name in ("df", "cf")}
    yield Block(pa.table({"term": terms, **sums}))
