"""How a search is cut into tasks.

A large group (the whole corpus is one) gets a grid of tasks: each has one *slice* of its queries and one *shard*
of its indexed rows. With one shard, which is the rule, a task's lists are final. Small groups share tasks.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from tfidf_spark.stages.frames import pieces, totals
from tfidf_spark.stages.packing import Packed, packed_length

# A task's memory: these shares, and the rest for Python and its libraries.
QUERY_SHARE, BLOCK_SHARE = 0.45, 0.22
# Bytes in a task, copies and indexes included.
PER_QUERY_ENTRY, PER_INDEX_ENTRY, PER_ROW = 24, 48, 120

# Every task reads and indexes its rows, so it needs this many pairs and queries to be worth starting.
_LEAST_WORK, _LEAST_QUERIES = 2e7, 2000
_MERGE_COST = 8  # Merging one more list for a query takes about as long as delivering this many indexed rows.


class Group(NamedTuple):
    """Documents that may pair with each other."""

    key: int
    queries: int
    size: float  # Bytes that its queries take in tasks.
    work: float  # Pairs of documents.

    @property
    def rows(self) -> float:
        """Its indexed rows."""
        return self.work / max(self.queries, 1)


class Grid(NamedTuple):
    """The tasks of one large group."""

    group: Group
    slices: int
    shards: int

    @property
    def tasks(self) -> int:
        return self.slices * self.shards


@dataclass(frozen=True)
class Plan:
    """The tasks of a search."""

    grids: list[Grid]
    shared_tasks: int  # For all the other groups.
    blocks: int  # That the whole index makes.


def group_key(rows: DataFrame) -> Column:
    """A number for each group. Groups that share one are planned as one; the kernels tell them apart."""
    return F.xxhash64("group") if "group" in rows.columns else F.lit(0).cast("long")


def plan_search(
    queries: Packed, index: Packed, rows: DataFrame, bytes_per_query: int, task_memory: int, cores: int
) -> Plan:
    """Enough tasks for memory, and to fill the cores. `rows` has both sides, told apart by `is_query`."""
    budget, per_query = task_memory * QUERY_SHARE, PER_ROW + bytes_per_query
    if "group" in rows.columns:
        large, small = _measure_groups(rows, per_query, budget, cores)
    else:
        size = queries.entries * PER_QUERY_ENTRY + queries.rows * per_query
        large, small = [Group(0, queries.rows, size, float(queries.rows) * index.rows)], Group(0, 0, 0, 0)
    blocks = pieces(index.entries * PER_INDEX_ENTRY + index.rows * PER_ROW, task_memory * BLOCK_SHARE)
    total = max(small.work + sum(group.work for group in large), 1.0)
    grids = [_grid(group, budget, pieces(cores * group.work, total), max(index.rows / blocks, 1)) for group in large]
    # Hashing spreads groups unevenly, so their tasks are planned half full.
    shared = max(pieces(2 * small.size, budget), min(2 * cores, pieces(small.queries, 20_000))) if small.queries else 0
    return Plan(grids, shared, blocks)


def _measure_groups(rows: DataFrame, per_query: int, budget: float, cores: int) -> tuple[list[Group], Group]:
    """The groups that are too large to share a task, and all the others as one."""
    queries = F.count_if("is_query")
    groups = rows.groupBy(group_key(rows).alias("key")).agg(
        queries.alias("queries"),
        F.sum(F.when(F.col("is_query"), packed_length().cast("double") * PER_QUERY_ENTRY + per_query)).alias("size"),
        (queries.cast("double") * F.count_if(~F.col("is_query"))).alias("work"),
    )
    total = totals(groups, **{name: F.sum(name) for name in ("queries", "size", "work")})
    most_work = max(total["work"] / (2 * cores), 50 * _LEAST_WORK)
    found = groups.where((F.col("size") > budget / 2) | (F.col("work") > most_work)).collect()
    rest = {name: value - sum(row[name] for row in found) for name, value in total.items()}
    return [Group(*row) for row in found], Group(0, **rest)


def _grid(group: Group, budget: float, cores: int, block_rows: float) -> Grid:
    """Each slice has all the indexed rows delivered once more, and each shard gives one more list to merge.

    For a given number of tasks, the two cost least together when they cost the same. Shards are used only
    where the index is far the larger side, since one shard needs no merge at all.
    """
    least_slices = pieces(group.size, budget)
    tasks = pieces(least_slices, cores) * cores
    ratio = group.rows / (_MERGE_COST * max(group.queries, 1))
    shards = min(int(math.sqrt(tasks * ratio)), tasks // least_slices, pieces(group.rows, block_rows))
    shards = shards if ratio > 1 else 1
    useful = min(pieces(group.work, _LEAST_WORK), pieces(group.queries, _LEAST_QUERIES))
    return Grid(group, min(max(least_slices, min(useful, tasks // shards)), max(group.queries, 1)), shards)
