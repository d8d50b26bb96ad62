"""How a search is cut into tasks. The plan depends only on the blocks' sizes, the memory and the cores.

The rows of each bucket (without groups there is just one) get a grid of tasks: each has one *slice* of the queries
and one *shard* of the indexed rows. With one shard, which is the rule, a task's lists are final.
"""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise, product
from typing import NamedTuple

import numpy as np

from tfidf_spark.dataflow.blocks import BlockSize
from tfidf_spark.dataflow.frames import pieces
from tfidf_spark.kernels.arrays import offsets_of

# Queries and a segment of the index get these shares of a task's memory. The rest is for Python and its libraries.
QUERY_SHARE, SEGMENT_SHARE = 0.45, 0.22
# With its copies and indexes, a byte of a block takes so many in a task, and each row some more.
PER_QUERY_BYTE, PER_INDEX_BYTE, PER_ROW = 2, 4, 100
BYTES_PER_WEIGHT = 12  # A block holds its index and its value.

# Every task reads and indexes its rows, so it needs this many pairs and queries to be worth starting.
_LEAST_WORK, _LEAST_QUERIES = 2e7, 2000
_MERGE_COST = 8  # Merging one more list for a query takes about as long as delivering this many indexed rows.


class Span(NamedTuple):
    """A run of rows of one side."""

    blocks: range  # The blocks of these numbers hold them.
    skipped: int  # So many rows of the first block come before them.
    rows: int


class Task(NamedTuple):
    """One part of a search. It depends on no other, and gives the same rows whenever it is run."""

    queries: Span
    indexed: Span


class Plan(NamedTuple):
    """The tasks of a search."""

    tasks: list[Task]
    needs_merge: bool  # It does if any query is in several tasks.


class Bucket(NamedTuple):
    """One side's blocks whose rows may pair with each other."""

    first: int  # The first has this number.
    sizes: list[BlockSize]

    @property
    def rows(self) -> int:
        return sum(block.rows for block in self.sizes)

    def costs(self, per_byte: int, per_row: int) -> list[int]:
        """The bytes that each block takes in a task."""
        return [block.size * per_byte + block.rows * (PER_ROW + per_row) for block in self.sizes]

    def cut(self, costs: list[int], parts: int) -> list[Span]:
        """The rows in up to so many spans of equal cost. A block's rows are taken to cost the same."""
        starts, costs_before = offsets_of(np.array([block.rows for block in self.sizes])), offsets_of(np.array(costs))
        cuts = np.interp(np.linspace(0, costs_before[-1], parts + 1), costs_before, starts)
        spans = []
        for start, end in pairwise(np.unique(np.rint(cuts).astype(np.int64)).tolist()):
            first, last = (np.searchsorted(starts, [start, end - 1], "right") - 1).tolist()
            spans.append(
                Span(range(self.first + first, self.first + last + 1), start - int(starts[first]), end - start)
            )
        return spans


def plan_search(
    queries: Sequence[BlockSize],
    index: Sequence[BlockSize],
    bytes_per_query: int,
    task_memory: int,
    cores: int,
    may_shard: bool = True,
) -> Plan:
    """Enough tasks for memory, and to fill the cores."""
    indexed = _buckets(index)
    both = [(asking, indexed[bucket]) for bucket, asking in _buckets(queries).items() if bucket in indexed]
    all_work = sum(asking.rows * among.rows for asking, among in both)
    tasks: list[Task] = []
    needs_merge = False
    for asking, among in both:
        query_costs, index_costs = asking.costs(PER_QUERY_BYTE, bytes_per_query), among.costs(PER_INDEX_BYTE, 0)
        slices, shards = grid_for(
            asking.rows,
            among.rows,
            least_slices=pieces(sum(query_costs), task_memory * QUERY_SHARE),
            segments=pieces(sum(index_costs), task_memory * SEGMENT_SHARE) if may_shard else 1,
            cores=pieces(cores * asking.rows * among.rows, all_work),
        )
        tasks += (Task(*spans) for spans in product(asking.cut(query_costs, slices), among.cut(index_costs, shards)))
        needs_merge |= shards > 1
    return Plan(tasks, needs_merge)


def _buckets(sizes: Sequence[BlockSize]) -> dict[int, Bucket]:
    found, first = {}, 0
    for bucket, blocks in groupby(sizes, lambda block: block.bucket):
        assert bucket not in found, "The blocks of a bucket must stand together."
        found[bucket] = Bucket(first, list(blocks))
        first += len(found[bucket].sizes)
    return found


def grid_for(queries: int, rows: int, least_slices: int, segments: int, cores: int) -> tuple[int, int]:
    """How many slices and shards a bucket gets.

    Each slice has all the indexed rows delivered once more, and each shard gives one more list to merge. For a given
    number of tasks, the two cost least together when they cost the same. Shards are used only where the index is
    far the larger side, since one shard needs no merge at all.
    """
    tasks, ratio = pieces(least_slices, cores) * cores, rows / (_MERGE_COST * queries)
    shards = min(int(math.sqrt(tasks * ratio)), tasks // least_slices, segments) if ratio > 1 else 1
    useful = min(pieces(queries * rows, _LEAST_WORK), pieces(queries, _LEAST_QUERIES))
    return max(least_slices, min(useful, tasks // shards)), shards
