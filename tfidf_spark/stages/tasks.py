"""What a search task does with its rows: it holds the queries, and lets the indexed rows pass in blocks."""

import logging
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from tfidf_spark.kernels.arrays import by_key, rebatch, runs_within, unpack
from tfidf_spark.stages.delivery import both_sides, deliver, queries_and_index
from tfidf_spark.stages.folders import Folder
from tfidf_spark.stages.frames import Batches, cores_of, frame_from_tasks, map_tables, schema_of, types_of, union_of
from tfidf_spark.stages.packing import Packed
from tfidf_spark.stages.plan import BLOCK_SHARE, PER_INDEX_ENTRY, PER_QUERY_ENTRY, PER_ROW, plan_search

logger = logging.getLogger(__name__)

_STORED_PER_ENTRY = 12
_LEAST_BLOCK_BYTES = 16 << 20


@dataclass(frozen=True)
class Task:
    """A search that a task can run on some queries and blocks."""

    run: Callable[[pa.Table, Iterable[pa.Table]], Iterable[pa.Table]]
    columns: dict[str, T.DataType]  # What it gives besides id and neighbor_id.
    bytes_per_query: int


def run_search(queries: Packed, index: Packed, task: Task, task_memory: int) -> DataFrame:
    """What a task gives for all these queries. A `rank` is left out if it would count within a shard only."""
    rows = both_sides(queries, index)
    plan = plan_search(queries, index, rows, task.bytes_per_query, task_memory, cores_of(rows.sparkSession))
    logger.info(
        f"searching for {queries.rows:,} documents among {index.rows:,}: "
        f"blocks {plan.blocks:,}, tasks {sum(grid.tasks for grid in plan.grids) + plan.shared_tasks:,}"
    )
    schema = schema_of(**types_of(rows, "id", "neighbor_id"), **task.columns)
    if any(grid.shards > 1 for grid in plan.grids):
        schema = T.StructType([field for field in schema if field.name != "rank"])

    def search(held: Batches, indexed: Batches) -> Iterator[pa.Table]:
        for table in map(pa.Table.combine_chunks, rebatch(filter(len, held), sys.maxsize)):  # All, if there are any.
            for found in task.run(table, _blocks(indexed, table.nbytes, task_memory)):
                yield found.select(schema.names)

    def search_delivered(batches: Batches) -> Iterator[pa.Table]:
        for delivered in by_key(batches, "task"):
            held, indexed = queries_and_index(delivered)
            yield from search(held, indexed)
            deque(indexed, maxlen=0)  # With no query first, the rest must still be checked for one.

    if (asking := queries.folder) and (indexed := index.folder) and "group" not in rows.columns:
        _, slices, shards = plan.grids[0]

        def search_folders(number: int) -> Iterator[pa.Table]:
            return search(_share(asking, number % slices, slices), _share(indexed, number // slices, shards))

        return frame_from_tasks(rows.sparkSession, search_folders, slices * shards, schema)
    return union_of(map_tables(frame, search_delivered, schema) for frame in deliver(queries, index, plan))


def _share(folder: Folder, number: int, shares: int) -> Batches:
    return (batch for table in folder.share(number, shares) for batch in table.to_batches())


def _blocks(indexed: Batches, query_bytes: int, task_memory: int) -> Iterator[pa.Table]:
    """Each block costs a pass over the queries. Where those are few, small blocks win: they need less fresh memory."""
    scale = _STORED_PER_ENTRY / PER_INDEX_ENTRY
    size = min(int(task_memory * BLOCK_SHARE * scale), max(_LEAST_BLOCK_BYTES, 4 * query_bytes))
    return map(pa.Table.combine_chunks, rebatch(indexed, size, int(PER_ROW * scale)))


def both_ways(task: Task, task_memory: int) -> Task:
    """A task in which each block, as it passes, also searches among the queries, or those marked `is_new`.

    So one delivery serves both searches. The lists that come back are partial, and their ranks mean nothing.
    """

    def cut(rows: pa.Table, per_entry: int, per_row: int) -> Iterator[pa.Table]:
        """The second search has the memory of one block, half for each side."""
        costs = np.diff(unpack(rows["indices"], np.int32)[0]) * per_entry + per_row
        return (rows[run] for run in runs_within(costs, int(task_memory * BLOCK_SHARE / 2)))

    def run(held: pa.Table, blocks: Iterable[pa.Table]) -> Iterator[pa.Table]:
        new = held.filter(held["is_new"]) if "is_new" in held.column_names else held
        passed: deque[pa.Table] = deque()

        def noted(block: pa.Table) -> pa.Table:
            passed.append(block)
            return block

        for found in task.run(held, map(noted, blocks)):  # It gives something for each block.
            yield found
            while passed:
                for asking in cut(passed.pop(), PER_QUERY_ENTRY, PER_ROW + task.bytes_per_query):
                    yield from task.run(asking, cut(new, PER_INDEX_ENTRY, PER_ROW))

    return replace(task, run=run)
