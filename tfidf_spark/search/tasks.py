"""What a search task does with its rows: it holds the queries, and lets the indexed rows pass in segments."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import BLOCK_BYTES, Block, Blocks, Materialized
from tfidf_spark.dataflow.frames import schema_of
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.dataflow.shuffle import map_buckets
from tfidf_spark.kernels.arrays import as_array, in_parts, offsets_of, rebatch, to_lists
from tfidf_spark.search.costs import Size
from tfidf_spark.search.delivery import deliver, sides_of
from tfidf_spark.search.plan import BYTES_PER_WEIGHT, PER_INDEX_BYTE, PER_ROW, SEGMENT_SHARE, Task, plan_search
from tfidf_spark.search.saving import can_save, in_saved_parts

logger = logging.getLogger(__name__)

WORTH_SAVING_SECONDS = 10
_THRESHOLD_SAVES = 30  # A high threshold can make a search so many times as fast.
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

    def schema_for(self, queries: Blocks, index: Blocks) -> T.StructType:
        return schema_of(id=queries.schema["id"].dataType, neighbor_id=index.schema["id"].dataType, **self.columns)


class Found(NamedTuple):
    """What the tasks of a search give."""

    pairs: Blocks
    needs_merge: bool  # It does if a query may be in several tasks. A `rank` then counts within one task.
    size: int | None = None  # The pairs take about so many bytes, if that is known beforehand.


def run_search(queries: Materialized, index: Materialized, finder: Finder, task_memory: int) -> Found:
    """What a kernel finds for all these queries."""
    cores = cores_of(queries.spark)
    plan_for = partial(plan_search, queries.sizes, index.sizes, finder.bytes_per_query, task_memory)
    tasks, needs_merge = plan_for(cores)
    seconds = _exhaustive_seconds(tasks, index) if can_save() else 0
    if finder.is_exhaustive and (rounds := min(int(seconds / cores / _ROUND_SECONDS), _MOST_ROUNDS)) > 1:
        tasks, needs_merge = plan_for(cores * rounds)  # Tasks that all end together would leave nothing to resume.
    announce(queries.rows, index.rows, len(tasks))
    schema = finder.schema_for(queries, index)
    is_one_corpus = queries is index and not needs_merge
    firsts = index.first_rows

    def search(part: Sequence[Task], number: int, delivered: Iterator[Block]) -> Iterator[Block]:
        task = part[number]
        asking, indexed = sides_of(task, delivered)
        if is_one_corpus:
            start = firsts[task.queries.blocks[0]] + task.queries.skipped - firsts[task.indexed.blocks[0]]
            indexed = _without(indexed, start, start + task.queries.rows)
        return found_in_task(finder, held_table(asking), is_one_corpus, indexed, schema, task_memory)

    def searched(part: Sequence[Task]) -> Blocks:
        return map_buckets(deliver(queries, index, part), partial(search, part), schema)

    if seconds < WORTH_SAVING_SECONDS * (1 if finder.is_exhaustive else _THRESHOLD_SAVES) or len(tasks) <= cores:
        return Found(searched(tasks), needs_merge)
    purpose = f"{finder.purpose} {schema.simpleString()}"
    return Found(in_saved_parts(searched, tasks, [queries, index], purpose), needs_merge)


def announce(queries: int, indexed: int, tasks: int) -> None:
    logger.info(f"searching for {queries:,} documents among {indexed:,} in {tasks:,} tasks")


def held_table(asking: Iterable[pa.Table]) -> pa.Table | None:
    """A task's queries as one table, unless they are all empty."""
    return next(_joined(map(_with_terms, asking), sys.maxsize), None)


def found_in_task(
    finder: Finder,
    held: pa.Table | None,
    are_indexed_too: bool,
    indexed: Iterable[pa.Table],
    schema: T.StructType,
    task_memory: int,
) -> Iterator[Block]:
    """What a kernel finds for a task's queries. Where those are indexed too, it bounds a pair of them only once."""
    if held is not None:
        segments = _segments(map(_with_terms, indexed), held.nbytes, task_memory)
        found = finder.run(held, chain([held] if are_indexed_too else [], segments))
        yield from map(Block, rebatch((pairs.select(schema.names) for pairs in found), BLOCK_BYTES // 2))


def _exhaustive_seconds(tasks: list[Task], index: Materialized) -> float:
    terms = index.size / max(index.rows, 1) / BYTES_PER_WEIGHT
    return sum(Size(task.queries.rows, task.indexed.rows, terms, 0).exhaustive_seconds() for task in tasks)


def _without(tables: Iterable[pa.Table], start: int, end: int) -> Iterator[pa.Table]:
    """All rows but those from `start` to `end`, counted over all the tables."""
    for table in tables:
        yield from (table[: max(start, 0)], table[max(end, 0) :])
        start, end = start - len(table), end - len(table)


def _with_terms(vectors: pa.Table) -> pa.Table:
    """The rows that are not empty. Arrow's filter would copy the lists, where only their offsets need to change."""
    lengths = pc.list_value_length(vectors["indices"]).to_numpy()
    if (has_terms := lengths > 0).all():
        return vectors
    offsets = offsets_of(lengths[has_terms])
    lists = {name: to_lists(offsets, as_array(pc.list_flatten(vectors[name]))) for name in ("indices", "values")}
    columns = [lists[name] if name in lists else vectors[name].filter(has_terms) for name in vectors.column_names]
    return pa.table(columns, schema=vectors.schema)


def _joined(tables: Iterable[pa.Table], size: int, row_bytes: int = 0) -> Iterator[pa.Table]:
    return map(pa.Table.combine_chunks, rebatch(tables, size, row_bytes))


def _segments(indexed: Iterable[pa.Table], query_bytes: int, task_memory: int) -> Iterator[pa.Table]:
    """Each segment costs a pass over the queries. Where those are few, small ones win: they need less fresh memory."""
    size = min(int(task_memory * SEGMENT_SHARE / PER_INDEX_BYTE), max(_LEAST_SEGMENT_BYTES, 4 * query_bytes))
    parts = (part for table in indexed for part in in_parts(table, size))  # One block may be more than that.
    return _joined(parts, size, PER_ROW // PER_INDEX_BYTE)
