"""The search for any threshold: bound every pair's overlap in 16 bits, and score the few that could win.

The bound. All weights are rounded up. A tail term adds its product (rounded up) or its minimum. What a head
column adds is rounded down, by under one unit, so a query's *slack* is one unit for each of its head columns.
Sum and slack together are never below the overlap, in the tile's units. The head cannot overflow (see
`tiles.py`); the tail's additions stop at 65,535, which reaches any cut. So rows may have any length.
"""

from typing import NamedTuple

import numpy as np

from tfidf_spark.kernels.arrays import Array
from tfidf_spark.kernels.jit import kernel, signed, step
from tfidf_spark.kernels.search.best import Best
from tfidf_spark.kernels.search.harvest import Scratch, harvest, probe_for, tile_cut
from tfidf_spark.kernels.search.head import LUMP, Parts, Sparse
from tfidf_spark.kernels.search.scoring import PRODUCTS, Rows, Rule
from tfidf_spark.kernels.search.simd import STRIP, add_capped, prefetch, sum_minima, sum_products
from tfidf_spark.kernels.search.tiles import FULL, Tile, aligned_zeros

BATCH = 256
"""Queries that pass over a strip while it is in the first-level cache."""
LINE = 64
LOOSENESS = 0.2
"""A query uses the lump once that adds no more than this share of its cut to an average sum."""


class Work(NamedTuple):
    """Buffers for one batch of queries."""

    sums: Array  # [query in batch, position in tile]
    entries: Array  # The batch's head entries, as `sum_products` reads them.
    offsets: Array  # Where each query's entries start.
    scratch: Scratch


def sweep(
    rule: Rule, queries: Rows, chosen: Array, parts: Parts, index: Rows, tile: Tile, dense: Array, best: Best
) -> None:
    """Offer the chosen queries, whose `parts` are in the same order, every row of a tile."""
    positions = len(tile.head) * STRIP
    work = Work(
        sums=aligned_zeros(BATCH, positions + LINE // 2, np.uint16),  # The odd line spreads rows over the cache.
        entries=np.empty((BATCH * len(tile.steps), 3), np.uint32),
        offsets=np.zeros(BATCH + 1, np.int64),
        scratch=Scratch(dense, np.empty(positions, np.uint32)),
    )
    _sweep(rule, queries, chosen, parts, index, tile, work, best)


@kernel
def _sweep(
    rule: Rule, queries: Rows, chosen: Array, parts: Parts, index: Rows, tile: Tile, work: Work, best: Best
) -> None:
    is_product = rule.measure in PRODUCTS
    for first in range(0, len(chosen), BATCH):
        batch = chosen[first : first + BATCH]
        for slot, query in enumerate(batch):
            cut = tile_cut(probe_for(rule, queries, query, signed(0), tile), best, tile)
            _list_entries(is_product, parts.head, first + slot, cut, tile, work, slot)
        _sum_heads(is_product, len(batch), tile, work)
        for slot, query in enumerate(batch):
            probe = probe_for(rule, queries, query, work.offsets[slot + 1] - work.offsets[slot], tile)
            if tile_cut(probe, best, tile) <= FULL:
                _fetch_tail(parts.tail, min(first + slot + 1, len(chosen) - 1), tile)
                _add_tail(is_product, parts.tail, first + slot, tile, work.sums[slot])
                harvest(probe, queries, index, tile, work.sums[slot], work.scratch, best)


@step
def _rounded_up(value: float, most: int) -> np.uint32:
    """Only a minimum meets a value above `most`, and there the other side is not above it."""
    return np.uint32(min(value + 1.0, most))


@step
def _list_entries(is_product: bool, head: Sparse, i: int, cut: int, tile: Tile, work: Work, slot: int) -> None:
    """List the head columns that a query adds: the lump, or else the columns that it stands for."""
    lump, at = head.weights[head.offsets[i + 1] - 1], work.offsets[slot]
    added = lump * tile.mean_lump if is_product else min(lump, tile.mean_lump)
    uses_lump = lump > 0.0 and added * tile.units < LOOSENESS * cut
    top = np.iinfo(tile.head.dtype).max
    for entry in range(head.offsets[i], head.offsets[i + 1]):
        column, weight = head.columns[entry], head.weights[entry]
        factor = tile.steps[column] * tile.units * (top + 1)
        work.entries[at, 0] = column * STRIP
        work.entries[at, 1] = _rounded_up(factor * weight if is_product else factor, FULL) * 0x00010001
        if not is_product:
            work.entries[at, 2] = _rounded_up(weight / tile.steps[column], top) * (0xFFFFFFFF // top)
        at += (column > tile.lumped) | ((column == LUMP) == uses_lump)
    work.offsets[slot + 1] = at


@step
def _sum_heads(is_product: bool, slots: int, tile: Tile, work: Work) -> None:
    """Start the sums of a batch of queries. Each query also fetches its share of the next strip."""
    length = tile.head.shape[1]
    share = -(-length // (LINE * BATCH)) * LINE
    for number in range(len(tile.head)):
        strip = tile.head[number]
        for slot in range(slots):
            for line in range(slot * share, (slot + 1) * share, LINE):
                prefetch(strip, length + line)
            at, first, end = (slot * work.sums.shape[1] + number * STRIP, work.offsets[slot], work.offsets[slot + 1])
            if is_product:
                sum_products(work.sums, at, strip, work.entries, first, end)
            else:
                sum_minima(work.sums, at, strip, work.entries, first, end)


@step
def _fetch_tail(tail: Sparse, i: int, tile: Tile) -> None:
    for entry in range(tail.offsets[i], tail.offsets[i + 1]):
        start = tile.starts[tail.columns[entry]]
        prefetch(tile.positions, start)
        prefetch(tile.weights, start)


@step
def _add_tail(is_product: bool, tail: Sparse, i: int, tile: Tile, sums: Array) -> None:
    for entry in range(tail.offsets[i], tail.offsets[i + 1]):
        term, weight = tail.columns[entry], _rounded_up(tail.weights[entry] * tile.tail_scale, FULL)
        postings = range(tile.starts[term], tile.starts[term + np.uint32(1)])
        if is_product:
            for posting in postings:
                at = tile.positions[posting]
                sums[at] = add_capped(sums[at], (weight * tile.weights[posting] + FULL) >> 16)
        else:
            for posting in postings:
                at = tile.positions[posting]
                sums[at] = add_capped(sums[at], min(weight, tile.weights[posting]))
