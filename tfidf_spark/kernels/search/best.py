"""Each query's best rows so far, and the exact scoring that admits a row to them."""

import math
from typing import NamedTuple

import numpy as np

from tfidf_spark.kernels.arrays import Array
from tfidf_spark.kernels.jit import kernel, step
from tfidf_spark.kernels.search.measures import (
    COSINE,
    DICE,
    PRODUCTS,
    TICKS,
    Rows,
    Rule,
    is_near_half_tick,
    merit_of,
    overlap,
    overlap_needed,
    rounded,
)

NO_RANK = 2**31 - 1
"""The rank of a row from an earlier block. It loses every tie here; ids settle those in the end."""


class Best(NamedTuple):
    """One heap for each query, with its worst row on top."""

    merits: Array  # [query, k]
    ranks: Array  # [query, k]
    counts: Array
    bars: Array  # A row must beat this merit, or equal it with a rank below...
    bar_ranks: Array  # ...this one. Both are the top of the heap once that is full.
    close_calls: Array  # Whether one of the query's scores hung on the order of a sum; see `twins.py`.


def start_best(floors: Array, k: int) -> Best:
    """Empty heaps, which admit a merit that reaches the query's floor."""
    queries = len(floors)
    return Best(
        merits=np.empty((queries, k)),
        ranks=np.full((queries, k), NO_RANK, np.int32),
        counts=np.zeros(queries, np.int64),
        bars=floors.copy(),
        bar_ranks=np.full(queries, NO_RANK, np.int32),
        close_calls=np.zeros(queries, np.bool_),
    )


def take_admitted(best: Best) -> tuple[Array, Array, Array]:
    """The query, rank and merit of each row admitted since the last call. Its merit stays, to set the bar."""
    is_new = best.ranks != NO_RANK
    queries, ranks = np.repeat(np.arange(len(is_new), dtype=np.int32), is_new.sum(axis=1)), best.ranks[is_new]
    best.ranks.fill(NO_RANK)
    best.bar_ranks.fill(NO_RANK)
    best.close_calls.fill(False)
    return queries, ranks, best.merits[is_new]


@step
def _is_worse(merit: float, rank: int, other_merit: float, other_rank: int) -> bool:
    return merit < other_merit or (merit == other_merit and rank > other_rank)


@step
def _sink(merits: Array, ranks: Array, size: int, merit: float, rank: int) -> None:
    """Put a row in place of a heap's top, and move it down past every worse row."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _is_worse(merits[child + 1], ranks[child + 1], merits[child], ranks[child]):
            child += 1
        if not _is_worse(merits[child], ranks[child], merit, rank):
            break
        merits[at], ranks[at] = merits[child], ranks[child]
        at = child
    merits[at], ranks[at] = merit, rank


@step
def _admit(best: Best, query: int, merit: float, rank: int) -> None:
    merits, ranks, size = best.merits[query], best.ranks[query], best.counts[query]
    if size == len(merits):
        _sink(merits, ranks, size, merit, rank)
    else:
        at = size
        while at > 0:
            parent = (at - 1) // 2
            if not _is_worse(merit, rank, merits[parent], ranks[parent]):
                break
            merits[at], ranks[at] = merits[parent], ranks[parent]
            at = parent
        merits[at], ranks[at] = merit, rank
        best.counts[query] += 1
    if best.counts[query] == len(merits):
        best.bars[query], best.bar_ranks[query] = merits[0], ranks[0]


@step
def merit_needed(best: Best, query: int, least_rank: int) -> float:
    """The least unrounded merit with which a row of at least this rank can enter.

    Rounding lifts a merit by half a tick at most. A row that would lose the tie needs one tick more.
    """
    return float(best.bars[query] + (0.5 if least_rank > best.bar_ranks[query] else -0.5) / TICKS)


@kernel
def consider(rule: Rule, queries: Rows, query: int, dense: Array, index: Rows, row: int, best: Best) -> None:
    """Score a row exactly against a query that is spread over `dense`, and admit it if it is good enough."""
    if index.groups[row] != queries.groups[query]:
        return
    shared, rank = overlap(rule.measure, dense, index, row), index.ranks[row]
    sums_union = rule.measure != COSINE and rule.measure != DICE
    if sums_union:  # That sum is the slow part, so first see whether the overlap rules the row out.
        size, other = queries.sizes[query], index.sizes[row]
        unit = math.sqrt(size) * math.sqrt(other) if rule.measure in PRODUCTS else 1.0
        if shared < overlap_needed(rule, merit_needed(best, query, rank), size, other, other) * unit:
            return
    unrounded = merit_of(rule.measure, shared, queries, query, index, row)
    if sums_union and is_near_half_tick(unrounded, queries, query, index, row):
        best.close_calls[query] = True
    merit = rounded(unrounded)
    if _is_worse(best.bars[query], best.bar_ranks[query], merit, rank):
        _admit(best, query, merit, rank)
