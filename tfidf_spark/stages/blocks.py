"""Bring queries and indexed rows together, so that each task sees its queries first and then its index.

A large group (the whole corpus is one) is searched by several tasks. Each takes a slice of the queries, and
reads the group's rows straight from where they are kept, with no shuffle. Small groups are shuffled whole.
"""

import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from tfidf_spark.kernels.arrays import rebatch
from tfidf_spark.stages.frames import Batches, cores_of, pieces, totals
from tfidf_spark.stages.packing import Packed, packed_length

logger = logging.getLogger(__name__)

# A task's memory: these shares, and the rest for Python and its libraries.
_QUERY_SHARE, _BLOCK_SHARE = 0.45, 0.22
# Bytes in a task, copies and indexes included.
_PER_QUERY_ENTRY, _PER_INDEX_ENTRY, _PER_ROW = 24, 48, 120
_STORED_PER_ENTRY = 12
# Every task reads and indexes all the rows, so it needs this many pairs and queries to be worth starting.
_LEAST_WORK, _LEAST_QUERIES = 2e7, 2000


def arrange(queries: Packed, index: Packed, bytes_per_query: int, task_memory: int) -> list[DataFrame]:
    """Frames whose partitions each hold some queries and then all the rows that those may pair with."""
    # Two corpora may have ids of two types, so each side has a column of its own.
    indexed = index.frame.withColumnRenamed("id", "neighbor_id").withColumn("is_query", F.lit(False))
    rows = queries.frame.withColumn("is_query", F.lit(True)).unionByName(indexed, allowMissingColumns=True)
    key = F.xxhash64("group") if "group" in rows.columns else F.lit(0).cast("long")
    budget, cores = task_memory * _QUERY_SHARE, cores_of(rows.sparkSession)
    per_query = _PER_ROW + bytes_per_query
    if "group" in rows.columns:
        large, small = _measure_groups(rows, key, per_query, budget, cores)
    else:
        size = queries.entries * _PER_QUERY_ENTRY + queries.rows * per_query
        large, small = [_Group(0, queries.rows, size, float(queries.rows) * index.rows)], None

    slices = _slices(large, small.work if small else 0.0, budget, cores)
    frames = [_streamed(rows, key, slices)] if slices else [] if small else [rows.limit(0)]
    # Hashing spreads groups unevenly, so partitions are planned half full.
    partitions = max(pieces(2 * small.size, budget), min(2 * cores, pieces(small.queries, 20_000))) if small else 0
    if partitions:
        frames.append(
            rows.where(~key.isin(list(slices))).repartition(partitions, key).sortWithinPartitions(F.desc("is_query"))
        )
    blocks = pieces(index.entries * _PER_INDEX_ENTRY + index.rows * _PER_ROW, task_memory * _BLOCK_SHARE)
    logger.info(
        f"searching for {queries.rows:,} documents among {index.rows:,}: "
        f"blocks {blocks:,}, tasks {sum(slices.values()) + partitions:,}"
    )
    return frames


@dataclass(frozen=True)
class _Group:
    key: int
    queries: int
    size: float  # Bytes that its queries take in tasks.
    work: float  # Pairs of documents.


def _measure_groups(
    rows: DataFrame, key: Column, per_query: int, budget: float, cores: int
) -> tuple[list[_Group], _Group | None]:
    """The groups that are too large to share a task, and all the others as one."""
    queries = F.count_if("is_query")
    groups = rows.groupBy(key.alias("key")).agg(
        queries.alias("queries"),
        F.sum(F.when(F.col("is_query"), packed_length().cast("double") * _PER_QUERY_ENTRY + per_query)).alias("size"),
        (queries.cast("double") * F.count_if(~F.col("is_query"))).alias("work"),
    )
    total = totals(groups, **{name: F.sum(name) for name in ("queries", "size", "work")})
    most_work = max(total["work"] / (2 * cores), 50 * _LEAST_WORK)
    found = groups.where((F.col("size") > budget / 2) | (F.col("work") > most_work)).collect()
    rest = {name: value - sum(row[name] for row in found) for name, value in total.items()}
    return [_Group(*row) for row in found], _Group(0, **rest) if rest["queries"] else None


def _slices(groups: list[_Group], other_work: float, budget: float, cores: int) -> dict[int, int]:
    """How many tasks search each group: enough for memory, and to fill the cores."""
    total, slices = other_work + sum(group.work for group in groups), {}
    for group in groups:
        needed = pieces(group.size, budget)
        useful = min(pieces(group.work, _LEAST_WORK), pieces(group.queries, _LEAST_QUERIES))
        its_cores = pieces(cores * group.work, max(total, 1.0))
        slices[group.key] = min(max(needed, min(useful, pieces(needed, its_cores) * its_cores)), max(group.queries, 1))
    return slices


def _streamed(rows: DataFrame, key: Column, slices: dict[int, int]) -> DataFrame:
    """A Cartesian product with one row for each task makes every task read the rows in order, by itself."""
    keys, counts = list(slices), list(slices.values())
    starts = F.lit([0, *accumulate(counts)][:-1])
    group = F.size(F.filter(starts, lambda start: start <= F.col("id"))) - 1
    tasks = rows.sparkSession.range(0, sum(counts), 1, sum(counts)).select(
        F.array(*(F.lit(value).cast("long") for value in keys))[group].alias("task_key"),
        F.lit(counts)[group].alias("slices"),
        (F.col("id") - starts[group]).alias("slice"),
    )
    is_mine = ~F.col("is_query") | (F.pmod(F.xxhash64("id"), F.col("slices")) == F.col("slice"))
    # The rows must be on the left: Spark buffers the right side.
    product = rows.coalesce(1).join(tasks.hint("shuffle_replicate_nl"), (key == F.col("task_key")) & is_mine, "inner")
    return product.select(*rows.columns)


def queries_and_blocks(batches: Batches, task_memory: int) -> tuple[pa.Table | None, Iterator[pa.Table]]:
    """In a task of `arrange`: its queries, and its indexed rows in blocks that fit in memory."""
    stream, held, first = iter(batches), [], []
    for batch in stream:
        count = pc.index(batch["is_query"], False).as_py()
        held.append(batch if count < 0 else batch[:count])
        if count >= 0:
            first.append(batch[count:])
            break

    def indexed_rows() -> Iterator[pa.RecordBatch]:
        for batch in chain(first, stream):
            if batch["is_query"].true_count:  # Spark keeps this order, but does not promise to.
                raise RuntimeError("Spark delivered a query after indexed rows, so its search would be partial.")
            yield batch.drop_columns("id").rename_columns({"neighbor_id": "id"})

    scale = _STORED_PER_ENTRY / _PER_INDEX_ENTRY
    blocks = rebatch(indexed_rows(), int(task_memory * _BLOCK_SHARE * scale), int(_PER_ROW * scale))
    if not any(map(len, held)):
        deque(stream, maxlen=0)  # A worker that leaves input unread is not reused.
        return None, iter(())
    return pa.Table.from_batches(held).combine_chunks(), map(pa.Table.combine_chunks, blocks)
