"""Each query's best rows so far."""

from typing import NamedTuple

import numpy as np

from tfidf_spark.kernels.arrays import Array
from tfidf_spark.kernels.jit import kernel, step
from tfidf_spark.kernels.search.scoring import TICKS
from tfidf_spark.kernels.search.simd import prefetch

LAST_IN_ORDER = 2**31 - 1
"""The place by id of a row from an earlier segment. It loses every tie here; ids settle those in the end."""


class Best(NamedTuple):
    """One heap for each query, with its worst row on top."""

    signed_scores: Array  # This and the next have a row of k for each query.
    id_order: Array
    counts: Array
    # A row must beat its query's threshold, or equal it and come earlier by id. A full heap's top sets both.
    thresholds: Array
    threshold_orders: Array


def start_best(floors: Array, k: int) -> Best:
    """Empty heaps, which admit a signed score that reaches the query's floor."""
    queries = len(floors)
    return Best(
        signed_scores=np.empty((queries, k)),
        id_order=np.full((queries, k), LAST_IN_ORDER, np.int32),
        counts=np.zeros(queries, np.int64),
        thresholds=floors.copy(),
        threshold_orders=np.full(queries, LAST_IN_ORDER, np.int32),
    )


def take_admitted(best: Best) -> tuple[Array, Array, Array]:
    """The query, place by id and signed score of each row admitted since the last call. Its score stays.

    They come query by query, the best first.
    """
    count = np.count_nonzero(best.id_order != LAST_IN_ORDER)
    found = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count)
    _take_admitted(best, *found)
    best.threshold_orders.fill(LAST_IN_ORDER)
    return found


@kernel
def _take_admitted(best: Best, queries: Array, orders: Array, scores: Array) -> None:
    count = 0
    for query, size in enumerate(best.counts):
        signed_scores, id_order = best.signed_scores[query], best.id_order[query]
        for end in range(size - 1, 0, -1):  # This is a heapsort.
            signed_score, order = signed_scores[end], id_order[end]
            signed_scores[end], id_order[end] = signed_scores[0], id_order[0]
            _sink(signed_scores, id_order, end, signed_score, order)
        for at in range(size):
            if id_order[at] != LAST_IN_ORDER:
                queries[count], orders[count], scores[count] = query, id_order[at], signed_scores[at]
                id_order[at] = LAST_IN_ORDER
                count += 1
        for at in range(size // 2):  # With the worst first, it is a heap again.
            signed_scores[at], signed_scores[size - 1 - at] = signed_scores[size - 1 - at], signed_scores[at]


@step
def _is_worse(signed_score: float, order: int, other_score: float, other_order: int) -> bool:
    return signed_score < other_score or (signed_score == other_score and order > other_order)


@step
def _sink(signed_scores: Array, id_order: Array, size: int, signed_score: float, order: int) -> None:
    """Put a row in place of a heap's top, and move it down past every worse row."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _is_worse(
            signed_scores[child + 1], id_order[child + 1], signed_scores[child], id_order[child]
        ):
            child += 1
        if not _is_worse(signed_scores[child], id_order[child], signed_score, order):
            break
        signed_scores[at], id_order[at] = signed_scores[child], id_order[child]
        at = child
    signed_scores[at], id_order[at] = signed_score, order


@step
def admit(best: Best, query: int, signed_score: float, order: int) -> bool:
    """Put a row among a query's best if it is good enough, and say whether it was."""
    if not _is_worse(best.thresholds[query], best.threshold_orders[query], signed_score, order):
        return False
    signed_scores, id_order, size = best.signed_scores[query], best.id_order[query], best.counts[query]
    if size == len(signed_scores):
        _sink(signed_scores, id_order, size, signed_score, order)
    else:
        at = size
        while at > 0:
            parent = (at - 1) // 2
            if not _is_worse(signed_score, order, signed_scores[parent], id_order[parent]):
                break
            signed_scores[at], id_order[at] = signed_scores[parent], id_order[parent]
            at = parent
        signed_scores[at], id_order[at] = signed_score, order
        best.counts[query] += 1
    if best.counts[query] == len(signed_scores):
        best.thresholds[query], best.threshold_orders[query] = signed_scores[0], id_order[0]
    return True


@step
def fetch_list(best: Best, query: int) -> None:
    """Start to bring a query's list into the cache."""
    first = query * best.id_order.shape[1]
    prefetch(best.thresholds, query)
    prefetch(best.threshold_orders, query)
    prefetch(best.counts, query)
    prefetch(best.signed_scores, first)
    prefetch(best.signed_scores, first + 8)
    prefetch(best.id_order, first)


@step
def score_needed(best: Best, query: int, least_order: int) -> float:
    """The least unrounded signed score with which a row at this place by id or later can enter.

    Rounding lifts a signed score by half a tick at most. A row that would lose the tie needs one tick more.
    """
    return float(best.thresholds[query] + (0.5 if least_order > best.threshold_orders[query] else -0.5) / TICKS)
