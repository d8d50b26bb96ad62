"""Merge the lists that several tasks found for one query."""

from collections.abc import Iterator

from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, Blocks
from tfidf_spark.dataflow.frames import schema_of, tasks_for, types_of
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.dataflow.shuffle import hashed, map_buckets, shuffled, tables_of
from tfidf_spark.kernels.arrays import concatenated
from tfidf_spark.kernels.search.lists import as_lists, best_of_lists

_LEAST_TASK_BYTES = 8 << 20


def merged(pairs: Blocks, last_rank: int, is_distance: bool, task_memory: int, size: int | None = None) -> Blocks:
    """Each id's best pairs, once each, ranked anew. Given their size in bytes, they need not be held and measured."""
    sign = -1 if is_distance else 1
    if size is None:
        size = (pairs := pairs.materialize()).size
    buckets = tasks_for(size, _LEAST_TASK_BYTES, task_memory // 8, cores_of(pairs.spark))

    def dealt(blocks: Iterator[Block]) -> Iterator[Block]:
        return hashed((as_lists(table, last_rank, sign) for table in tables_of(blocks)), "id", buckets, task_memory)

    def best(_: int, blocks: Iterator[Block]) -> Iterator[Block]:
        yield Block(best_of_lists(concatenated(tables_of(blocks)), last_rank, sign))

    ends = types_of(pairs.schema, "id", "neighbor_id")
    rest = types_of(pairs.schema, *(name for name in pairs.schema.names[2:] if name != "rank"))
    return map_buckets(shuffled([pairs.map(dealt)], buckets), best, schema_of(**ends, rank=T.IntegerType(), **rest))
