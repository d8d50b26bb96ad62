"""From a query's sums over a tile to exact scores, for just the rows whose bound could win a place."""

from typing import NamedTuple

import numpy as np

from tfidf_spark.kernels.arrays import Array
from tfidf_spark.kernels.jit import signed, step
from tfidf_spark.kernels.search.best import Best, consider, score_needed
from tfidf_spark.kernels.search.scoring import Rows, Rule, overlap_needed, spread
from tfidf_spark.kernels.search.simd import CHUNK, bit_count, lowest_bit, prefetch, reaching
from tfidf_spark.kernels.search.tiles import FULL, Tile

AHEAD = 4
"""Rows that are on their way from memory while one is scored."""


class Probe(NamedTuple):
    """One query, as it meets one tile."""

    rule: Rule
    query: int
    size: float
    slack: int
    start: int  # The positions of the rows in its group.
    end: int


class Scratch(NamedTuple):
    """Buffers for one query."""

    dense: Array  # Its weights, over all terms.
    found: Array  # The positions to score.


@step
def harvest(probe: Probe, queries: Rows, index: Rows, tile: Tile, sums: Array, scratch: Scratch, best: Best) -> None:
    """Score the rows whose sums reach the cut. Of many, the likeliest go first: they raise the cut."""
    k = best.signed_scores.shape[1]
    cut, high = tile_cut(probe, best, tile), FULL + 1
    if best.counts[probe.query] < k and cut < high and _count_reaching(probe, sums, cut) > 2 * k:
        cut = _cut_for_likeliest(probe, sums, cut, k)
    while cut < high:
        count = _list_positions(probe, best, tile, sums, cut, high, scratch.found)
        if count:
            _score(probe, queries, index, tile, sums, scratch.found[:count], scratch.dense, best)
        high, cut = cut, tile_cut(probe, best, tile)


@step
def probe_for(rule: Rule, queries: Rows, query: int, slack: int, tile: Tile) -> Probe:
    start, end = 0, len(tile.groups)
    if tile.groups[0] != tile.groups[-1]:
        start, end = (
            _first_from(tile.groups, queries.groups[query]),
            _first_from(tile.groups, queries.groups[query] + 1),
        )
    return Probe(rule, query, queries.sizes[query], slack, start, end)


@step
def _first_from(ascending: Array, value: int) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low


@step
def _chunks(probe: Probe) -> range:
    return range(probe.start // CHUNK, (probe.end + CHUNK - 1) // CHUNK)


@step
def _cut(probe: Probe, best: Best, tile: Tile, least_size: float, most_size: float, least_order: int) -> int:
    """The least sum with which a row of such a size and place by id could enter; above FULL if none can."""
    signed_score = score_needed(best, probe.query, least_order)
    needed = overlap_needed(probe.rule, signed_score, probe.size, least_size, most_size) * tile.units
    if needed > FULL:  # The units keep every true overlap below that.
        return FULL + 1
    return int(max(np.ceil(needed * (1.0 - probe.rule.error)) - probe.slack, 0.0))


@step
def _span_cut(probe: Probe, best: Best, tile: Tile, span: int) -> int:
    spans = tile.spans
    return _cut(probe, best, tile, spans.least_sizes[span], spans.most_sizes[span], spans.least_orders[span])


@step
def tile_cut(probe: Probe, best: Best, tile: Tile) -> int:
    """The least sum with which any row of the tile could enter; above FULL if none can."""
    return _span_cut(probe, best, tile, len(tile.spans.least_orders) - 1)


@step
def _count_reaching(probe: Probe, sums: Array, cut: int) -> int:
    count = 0
    for chunk in _chunks(probe):
        count += bit_count(reaching(sums, chunk * CHUNK, cut))
    return count


@step
def _cut_for_likeliest(probe: Probe, sums: Array, low: int, k: int) -> int:
    """Bisect for a cut that only a few more than k sums reach."""
    high = FULL + 1
    while high - low > 1 + low // 64:
        middle = (low + high) // 2
        low, high = (middle, high) if _count_reaching(probe, sums, middle) >= k else (low, middle)
    return low


@step
def _list_positions(probe: Probe, best: Best, tile: Tile, sums: Array, cut: int, high: int, found: Array) -> int:
    """List the positions whose sums lie from `cut` to under `high`, and reach their own chunk's cut."""
    count = 0
    for chunk in _chunks(probe):
        bits = reaching(sums, chunk * CHUNK, cut)
        if not bits:
            continue
        bits &= reaching(sums, chunk * CHUNK, min(_span_cut(probe, best, tile, chunk), FULL))
        while bits:
            at = chunk * CHUNK + lowest_bit(bits)
            bits &= bits - 1
            found[count] = at
            count += probe.start <= at < probe.end and sums[at] < high
    return count


@step
def fetch_row(index: Rows, row: int) -> None:
    """Start to bring a row into the cache."""
    start = signed(index.offsets[row])
    for entry in range(start, min(signed(index.offsets[row + 1]), start + 128), 16):
        prefetch(index.terms, entry)
        prefetch(index.weights, entry)
        prefetch(index.weights, entry + 8)


@step
def _score(
    probe: Probe, queries: Rows, index: Rows, tile: Tile, sums: Array, found: Array, dense: Array, best: Best
) -> None:
    for at in found[:AHEAD]:
        fetch_row(index, tile.members[at])
    spread(queries, probe.query, dense, 1.0)
    for i, at in enumerate(found):
        if i + AHEAD < len(found):
            fetch_row(index, tile.members[found[i + AHEAD]])
        row = tile.members[at]
        if sums[at] >= _cut(probe, best, tile, index.sizes[row], index.sizes[row], index.id_order[row]):
            consider(probe.rule, queries, probe.query, dense, index, row, best)
    spread(queries, probe.query, dense, 0.0)
