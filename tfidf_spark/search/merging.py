"""Merge the lists that several tasks found for one query."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, Blocks
from tfidf_spark.dataflow.frames import schema_of, tasks_for, types_of
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.dataflow.shuffle import hashed, map_buckets, shuffled, tables_of
from tfidf_spark.kernels.arrays import Array, concatenated, factorize, offsets_of, positions_in_rows

_LEAST_TASK_BYTES = 8 << 20


def merged(pairs: Blocks, last_rank: int, is_distance: bool, task_memory: int) -> Blocks:
    """Each id's best pairs, once each, ranked anew."""
    found, rest = pairs.materialize(), [name for name in pairs.schema.names[2:] if name != "rank"]
    buckets = tasks_for(found.size, _LEAST_TASK_BYTES, task_memory // 8, cores_of(found.spark))

    def dealt(blocks: Iterator[Block]) -> Iterator[Block]:
        tables = (table.select(["id", "neighbor_id", *rest]) for table in tables_of(blocks))
        return hashed(tables, "id", buckets, task_memory)

    def best(_: int, blocks: Iterator[Block]) -> Iterator[Block]:
        table = concatenated(tables_of(blocks)).combine_chunks()
        rows, ranks = _best_rows(table, last_rank, is_distance)
        yield Block(table.take(rows).add_column(2, "rank", [ranks]))

    ends, others = types_of(found.schema, "id", "neighbor_id"), types_of(found.schema, *rest)
    return map_buckets(shuffled([found.map(dealt)], buckets), best, schema_of(**ends, rank=T.IntegerType(), **others))


def _best_rows(pairs: pa.Table, last_rank: int, is_distance: bool) -> tuple[Array, Array]:
    """Ids are numbered first, as sorting by numbers is far quicker than by texts."""
    queries, (neighbors, distinct) = factorize(pairs["id"])[0], factorize(pairs["neighbor_id"])
    by_pair = queries.astype(np.int64) * len(distinct) + (pc.rank(distinct).to_numpy().astype(np.int64) - 1)[neighbors]
    rows = np.argsort(by_pair)
    rows = rows[np.diff(by_pair[rows], prepend=-1) > 0]
    # The sort is stable, so pairs that tie stay in the order of their neighbours' ids.
    keys = pa.table({"query": queries[rows], "score": pairs["score"].take(rows)})
    rows = rows[
        pc.sort_indices(keys, [("query", "ascending"), ("score", "ascending" if is_distance else "descending")])
    ]
    ranks = positions_in_rows(offsets_of(np.bincount(queries[rows]))).astype(np.int32) + 1
    return rows[ranks <= last_rank], ranks[ranks <= last_rank]
