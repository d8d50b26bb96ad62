"""What a search task does with its rows: it holds the queries, and lets the indexed rows pass in segments."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import BLOCK_BYTES, Block, Blocks, Materialized
from tfidf_spark.dataflow.frames import schema_of
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.dataflow.shuffle import map_buckets
from tfidf_spark.kernels.arrays import in_parts, rebatch
from tfidf_spark.search.costs import Size
from tfidf_spark.search.delivery import deliver, sides_of
from tfidf_spark.search.plan import BYTES_PER_WEIGHT, PER_INDEX_BYTE, PER_ROW, SEGMENT_SHARE, Task, plan_search
from tfidf_spark.search.saving import can_save, in_saved_parts

logger = logging.getLogger(__name__)

WORTH_SAVING_SECONDS = 10
_ROUND_SECONDS, _MOST_ROUNDS = 30, 8
_LEAST_SEGMENT_BYTES = 16 << 20


@dataclass(frozen=True)
class Finder:
    """A kernel that a task can run on some queries and segments."""

    run: Callable[[pa.Table, Iterable[pa.Table]], Iterable[pa.Table]]
    columns: dict[str, T.DataType]  # It gives these besides id and neighbor_id.
    bytes_per_query: int
    purpose: str  # This differs wherever the rows that it finds may.
    is_exhaustive: bool = False  # Otherwise a threshold may rule out most pairs unseen.


def run_search(queries: Materialized, index: Materialized, finder: Finder, task_memory: int) -> Blocks:
    """What a kernel finds for all these queries. A `rank` is left out if it would count within a shard only."""
    cores = cores_of(queries.spark)
    plan_for = partial(plan_search, queries.sizes, index.sizes, finder.bytes_per_query, task_memory)
    tasks, needs_merge = plan_for(cores)
    seconds = _exhaustive_seconds(tasks, index) if can_save() else 0
    if finder.is_exhaustive and (rounds := min(int(seconds / cores / _ROUND_SECONDS), _MOST_ROUNDS)) > 1:
        tasks, needs_merge = plan_for(cores * rounds)  # Tasks that all end together would leave nothing to resume.
    logger.info(f"searching for {queries.rows:,} documents among {index.rows:,} in {len(tasks):,} tasks")
    columns = {name: kind for name, kind in finder.columns.items() if name != "rank" or not needs_merge}
    schema = schema_of(id=queries.schema["id"].dataType, neighbor_id=index.schema["id"].dataType, **columns)
    is_one_corpus = queries is index and not needs_merge
    firsts = index.first_rows

    def search(part: Sequence[Task], number: int, delivered: Iterator[Block]) -> Iterator[Block]:
        task = part[number]
        asking, indexed = sides_of(task, delivered)
        # This is one table, unless all the queries are empty.
        for held in _joined(map(_with_terms, asking), sys.maxsize):
            if is_one_corpus:  # The kernel bounds a pair of its own queries once, and not from each side.
                start = firsts[task.queries.blocks[0]] + task.queries.skipped - firsts[task.indexed.blocks[0]]
                indexed = _without(indexed, start, start + task.queries.rows)
            segments = _segments(map(_with_terms, indexed), held.nbytes, task_memory)
            found = finder.run(held, chain([held] if is_one_corpus else [], segments))
            yield from map(Block, rebatch((pairs.select(schema.names) for pairs in found), BLOCK_BYTES // 2))

    def searched(part: Sequence[Task]) -> Blocks:
        return map_buckets(deliver(queries, index, part), partial(search, part), schema)

    if seconds < WORTH_SAVING_SECONDS or len(tasks) <= cores:
        return searched(tasks)
    return in_saved_parts(searched, tasks, [queries, index], f"{finder.purpose} {schema.simpleString()}")


def _exhaustive_seconds(tasks: list[Task], index: Materialized) -> float:
    terms = index.size / max(index.rows, 1) / BYTES_PER_WEIGHT
    return sum(Size(task.queries.rows, task.indexed.rows, terms, 0).exhaustive_seconds() for task in tasks)


def _without(tables: Iterable[pa.Table], start: int, end: int) -> Iterator[pa.Table]:
    """All rows but those from `start` to `end`, counted over all the tables."""
    for table in tables:
        yield from (table[: max(start, 0)], table[max(end, 0) :])
        start, end = start - len(table), end - len(table)


def _with_terms(vectors: pa.Table) -> pa.Table:
    has_terms = pc.greater(pc.list_value_length(vectors["indices"]), 0)
    return vectors if pc.all(has_terms).as_py() else vectors.filter(has_terms)


def _joined(tables: Iterable[pa.Table], size: int, row_bytes: int = 0) -> Iterator[pa.Table]:
    return map(pa.Table.combine_chunks, rebatch(tables, size, row_bytes))


def _segments(indexed: Iterable[pa.Table], query_bytes: int, task_memory: int) -> Iterator[pa.Table]:
    """Each segment costs a pass over the queries. Where those are few, small ones win: they need less fresh memory."""
    size = min(int(task_memory * SEGMENT_SHARE / PER_INDEX_BYTE), max(_LEAST_SEGMENT_BYTES, 4 * query_bytes))
    parts = (part for table in indexed for part in in_parts(table, size))  # One block may be more than that.
    return _joined(parts, size, PER_ROW // PER_INDEX_BYTE)
