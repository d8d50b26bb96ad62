"""The search for any threshold: bound every pair's overlap in 16 bits, and score the few that could win.

The bound. All weights are rounded up. A tail term adds its product (rounded up) or its minimum. What a head
column adds is rounded down, by under one unit, so a query's *slack* is one unit for each of its head columns.
Sum and slack together are never below the overlap, in the tile's units. The head cannot overflow (see
`tiles.py`); the tail's additions stop at 65,535, which reaches any cut. So rows may have any length.

With slack, a query whose cut is near 0 would have to score rows that share nothing with it. Such a query rounds up in
the head too, which is slower. It then has no slack, and a sum of 0 for just those rows.
"""

from typing import NamedTuple

import numpy as np

from tfidf_spark.kernels.arrays import Array
from tfidf_spark.kernels.jit import kernel, signed, step
from tfidf_spark.kernels.search.admission import Scorer
from tfidf_spark.kernels.search.harvest import (
    probe_for,
    queue_for_query,
    queue_for_rows,
    row_cut,
    score_queue,
    span_cut,
)
from tfidf_spark.kernels.search.scoring import PRODUCTS, Rows, mass
from tfidf_spark.kernels.search.simd import STRIP, add_capped, prefetch, sum_strip
from tfidf_spark.kernels.search.tiles import (
    FULL,
    LUMP,
    MOST_COLUMNS,
    Head,
    Tail,
    Tile,
    aligned_zeros,
    fetch_terms,
    unit_factor,
)

BATCH = 256
"""The most queries that pass over a strip while it is in the nearest caches."""
COLUMNS_PER_QUERY = 2
"""A small head stays in the cache anyway, and then a small batch keeps the sums there too."""
CACHED_LEVELS = 1 << 19
"""A head of no more levels is in the cache without being fetched."""
LINE = 64
QUEUE = 64
"""So many candidates are scored together."""
LOOSENESS = 0.2
"""A query uses the lump once that adds no more than this share of its cut to an average sum."""

NO_ROW_CUTS = np.empty(0, np.uint16)
_HEAD, _TAIL, _ROUNDS_UP = range(3)


class Work(NamedTuple):
    """Buffers for one batch of queries."""

    sums: Array  # This is indexed by [query in batch, position in tile].
    entries: Array  # These are the batch's head entries, as `sum_strip` reads them.
    tails: Array  # A tail entry has where the postings start and end, and the weight.
    slots: Array  # Each query has the starts of its head and tail entries, and whether it rounds up.
    columns: Array  # These are one query's head columns.
    weights: Array  # These are its weights in them.
    found: Array  # Candidates queue here.


def work_for(queries: Rows, most_rows: int) -> Work:
    """Buffers for tiles of up to so many rows. Pages that are never written take no memory."""
    terms = min(BATCH * int(np.diff(queries.offsets).max()), len(queries.terms)) + BATCH
    return Work(
        sums=aligned_zeros(BATCH, most_rows + STRIP + LINE, np.uint16),
        entries=np.empty((terms, 3), np.uint32),
        tails=np.empty((terms, 3), np.uint32),
        slots=np.zeros((BATCH + 1, 3), np.int64),
        columns=np.empty(MOST_COLUMNS + 1, np.int64),
        weights=np.empty(MOST_COLUMNS + 1),
        found=np.empty((QUEUE + 2 * most_rows + 1, 4), np.int64),
    )


def sweep(scorer: Scorer, chosen: Array, tile: Tile, work: Work, row_cuts: Array = NO_ROW_CUTS) -> None:
    """Offer the chosen queries every row of a tile. Given the rows' own cuts, also offer those rows the queries."""
    if not len(chosen):
        return
    batch = min(BATCH, 1 + len(tile.head.steps) // COLUMNS_PER_QUERY)
    length = len(tile.head.levels) * STRIP + LINE // 2  # The odd line spreads rows over the cache.
    work = work._replace(sums=work.sums.reshape(-1)[: batch * length].reshape(batch, length))
    _sweep(scorer, chosen, tile, float(tile.head.lumps.mean()), work, row_cuts)


def row_cuts_of(scorer: Scorer, tile: Tile) -> Array:
    """Each row's own cut, where the rows are queries too. It is 0 if so low that the bound would rule out little."""
    cuts = np.zeros(len(tile.head.levels) * STRIP, np.uint16)
    _set_row_cuts(scorer, tile.members, tile.units, cuts)
    looseness = len(tile.head.steps) // 2 + 2 * tile.head.lumps * tile.head.lumps.mean() * tile.units
    cuts[: len(tile.members)] *= cuts[: len(tile.members)] > looseness + 1
    return cuts


@kernel
def _set_row_cuts(scorer: Scorer, members: Array, units: float, cuts: Array) -> None:
    for at, row in enumerate(members):
        cuts[at] = row_cut(scorer.rule, scorer.best, row, units)


@kernel
def _sweep(scorer: Scorer, chosen: Array, tile: Tile, mean_lump: float, work: Work, row_cuts: Array) -> None:
    rule, queries = scorer.rule, scorer.queries
    is_product, queued = rule.measure in PRODUCTS, 0
    for first in range(0, len(chosen), len(work.sums)):
        batch = chosen[first : first + len(work.sums)]
        for slot, query in enumerate(batch):
            fetch_terms(queries, chosen, first + slot, tile.places)
            cut = span_cut(probe_for(rule, queries, query, signed(0), tile), scorer.best, tile.spans, -1)
            work.slots[slot + 1, _HEAD], work.slots[slot + 1, _TAIL] = work.slots[slot, _HEAD], work.slots[slot, _TAIL]
            if cut <= FULL or len(row_cuts):
                count = _split(rule.measure, queries, query, tile, work, slot)
                _list_entries(rule.measure, count, cut, tile.head, tile.units, mean_lump, work, slot)
        _sum_heads(is_product, len(batch), tile.head.levels, work)
        for slot, query in enumerate(batch):
            columns = work.slots[slot + 1, _HEAD] - work.slots[slot, _HEAD]
            probe = probe_for(rule, queries, query, 0 if work.slots[slot, _ROUNDS_UP] else columns, tile)
            _fetch_tail(tile.tail, work, min(slot + 1, len(batch) - 1))
            _add_tail(is_product, tile.tail, work, slot)
            sums, high, is_last = work.sums[slot], FULL + 1, first + slot + 1 == len(chosen)
            if len(row_cuts):
                label = signed(scorer.indexed.labels[query])
                queued = queue_for_rows(probe, label, tile, sums, row_cuts, work.found, queued)
            while high:
                queued, high = queue_for_query(probe, scorer.best, tile, sums, high, work.found, queued)
                if queued and (high or is_last or queued >= QUEUE):
                    score_queue(scorer, tile.units, work.found[:queued], row_cuts)
                    queued = 0


@step
def _rounded_up(value: float, most: int) -> np.uint32:
    """Only a minimum meets a value above `most`, and there the other side is not above it."""
    return np.uint32(min(value + 1.0, most))


@step
def _split(measure: int, queries: Rows, query: int, tile: Tile, work: Work, slot: int) -> int:
    """List a query's tail entries and its head columns, and return the number of the latter."""
    factor, count, at = unit_factor(measure, queries.sizes[query]), 0, work.slots[slot, _TAIL]
    for entry in range(queries.offsets[query], queries.offsets[query + 1]):
        term, weight = queries.terms[entry], queries.weights[entry] * factor
        start, end = tile.places[term, 0], tile.places[term, 1]
        # Writing both and counting one is quicker than a branch.
        work.columns[count], work.weights[count] = start, weight
        work.tails[at, 0], work.tails[at, 1] = start, end
        work.tails[at, 2] = _rounded_up(weight * tile.tail.scale, FULL)
        count += start > end
        at += start < end
    work.slots[slot + 1, _TAIL] = at
    return count


@step
def _list_entries(
    measure: int, count: int, cut: int, head: Head, units: float, mean_lump: float, work: Work, slot: int
) -> None:
    """List the head columns that a query adds: the lump, or else the columns that it stands for."""
    is_product, lump = measure in PRODUCTS, 0.0
    for i in range(count):
        lump += mass(measure, work.weights[i]) * head.is_lumped[work.columns[i]]
    lump = np.sqrt(lump) if is_product else lump
    work.slots[slot, _ROUNDS_UP] = rounds_up = cut <= 4 * count
    added = lump * mean_lump if is_product else min(lump, mean_lump)
    uses_lump = lump > 0.0 and not rounds_up and added * units < LOOSENESS * cut
    work.columns[count], work.weights[count] = LUMP, lump
    top, at = np.iinfo(head.levels.dtype).max, work.slots[slot, _HEAD]
    for i in range(count + uses_lump):
        column, weight = work.columns[i], work.weights[i]
        factor = head.steps[column] * units * (top + 1)
        work.entries[at, 0] = column * STRIP
        work.entries[at, 1] = _rounded_up(factor * weight if is_product else factor, FULL) * 0x00010001
        if not is_product:
            work.entries[at, 2] = _rounded_up(weight / head.steps[column], top) * (0xFFFFFFFF // top)
        at += not (uses_lump & head.is_lumped[column])
    work.slots[slot + 1, _HEAD] = at


@step
def _sum_heads(is_product: bool, slots: int, levels: Array, work: Work) -> None:
    """Start the sums of a batch of queries. Each query also fetches its share of the next strip."""
    length = levels.shape[1]
    share = -(-length // (LINE * slots)) * LINE if levels.size > CACHED_LEVELS else 0
    for number in range(len(levels)):
        strip = levels[number]
        for slot in range(slots):
            for line in range(slot * share, (slot + 1) * share, LINE):
                prefetch(strip, length + line)
            at, first, end = slot * work.sums.shape[1] + number * STRIP, work.slots[slot, 0], work.slots[slot + 1, 0]
            sum_strip(work.sums, at, strip, work.entries, first, end, not is_product, work.slots[slot, _ROUNDS_UP])


@step
def _fetch_tail(tail: Tail, work: Work, slot: int) -> None:
    for entry in range(work.slots[slot, _TAIL], work.slots[slot + 1, _TAIL]):
        prefetch(tail.postings, 2 * work.tails[entry, 0])
        prefetch(tail.postings, 2 * work.tails[entry, 0] + LINE // 2)


@step
def _add_tail(is_product: bool, tail: Tail, work: Work, slot: int) -> None:
    sums = work.sums[slot]
    for entry in range(work.slots[slot, _TAIL], work.slots[slot + 1, _TAIL]):
        postings, weight = range(work.tails[entry, 0], work.tails[entry, 1]), work.tails[entry, 2]
        if is_product:
            for posting in postings:
                at = tail.postings[posting, 0]
                sums[at] = add_capped(sums[at], (weight * tail.postings[posting, 1] + FULL) >> 16)
        else:
            for posting in postings:
                at = tail.postings[posting, 0]
                sums[at] = add_capped(sums[at], min(weight, tail.postings[posting, 1]))
