"""From a query's sums over a tile to exact scores, for just the rows whose bound could win a place."""

from typing import NamedTuple

import numpy as np

from tfidf_spark.kernels.arrays import Array
from tfidf_spark.kernels.jit import signed, step
from tfidf_spark.kernels.search.admission import Scorer, offer
from tfidf_spark.kernels.search.best import Best, score_needed
from tfidf_spark.kernels.search.filters import NEVER, passes
from tfidf_spark.kernels.search.scoring import AHEAD, Rows, Rule, fetch_row, overlap, overlap_needed, spread
from tfidf_spark.kernels.search.simd import CHUNK, bit_count, lowest_bit, passing, reaching, reaching_each
from tfidf_spark.kernels.search.tiles import FULL, Tile


class Probe(NamedTuple):
    """One query, as it meets one tile."""

    rule: Rule
    query: int
    size: float
    label: int
    time: int
    slack: int
    units: float
    start: int  # The positions of the rows in its group.
    end: int


@step
def probe_for(rule: Rule, queries: Rows, query: int, slack: int, tile: Tile) -> Probe:
    start, end, group = 0, len(tile.groups), signed(queries.groups[query])
    if tile.groups[0] != tile.groups[-1]:
        start, end = _first_from(tile.groups, group), _first_from(tile.groups, group + 1)
    label, time = signed(queries.labels[query]), signed(queries.times[query])
    return Probe(rule, query, queries.sizes[query], label, time, slack, tile.units, start, end)


@step
def _first_from(ascending: Array, value: int) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low


@step
def _cut(probe: Probe, best: Best, least_size: float, most_size: float, least_order: int) -> int:
    """The least sum with which a row of such a size and place by id could enter; above FULL if none can."""
    signed_score = score_needed(best, probe.query, least_order)
    needed = overlap_needed(probe.rule, signed_score, probe.size, least_size, most_size) * probe.units
    if needed > FULL:  # The units keep every true overlap below that.
        return FULL + 1
    return int(max(np.ceil(needed * (1.0 - probe.rule.error)) - probe.slack, 0.0))


@step
def span_cut(probe: Probe, best: Best, spans: Array, span: int) -> int:
    """The cut for the rows of one chunk, or with -1 for the whole tile."""
    return _cut(probe, best, spans[span, 0], spans[span, 1], np.int32(spans[span, 2]))  # type: ignore[arg-type]


@step
def _allowed(probe: Probe, filters: Array, chunk: int, bits: int) -> int:
    """Of these positions in a chunk, those that the query may pair with."""
    first = chunk * CHUNK
    if probe.start > first:
        bits &= -1 << (probe.start - first)
    if probe.end < first + CHUNK:
        bits &= ~(-1 << (probe.end - first))
    if probe.rule.is_filtered:
        bits &= passing(filters, first, first + filters.shape[1], probe.label, probe.time)
    return bits


@step
def _chunks(probe: Probe) -> range:
    return range(probe.start // CHUNK, (probe.end + CHUNK - 1) // CHUNK)


@step
def _cut_for_likeliest(probe: Probe, filters: Array, sums: Array, low: int, k: int) -> int:
    """Bisect for a cut that only a few more than k sums reach."""
    high = FULL + 1
    while high - low > 1 + low // 32:
        middle = (low + high) // 2
        low, high = (middle, high) if _count_reaching(probe, filters, sums, middle, k) >= k else (low, middle)
    return low


@step
def _count_reaching(probe: Probe, filters: Array, sums: Array, cut: int, enough: int) -> int:
    count = 0
    for chunk in _chunks(probe):
        bits = reaching(sums, chunk * CHUNK, cut)
        if bits:
            count += bit_count(_allowed(probe, filters, chunk, bits))
            if count >= enough:
                break
    return count


@step
def _list_positions(probe: Probe, best: Best, tile: Tile, sums: Array, cut: int, high: int, found: Array) -> int:
    """List the positions whose sums lie from `cut` to under `high`, and reach their own chunk's cut.

    The count is -1 if there are more than `found` holds.
    """
    count = 0
    for chunk in _chunks(probe):
        bits = reaching(sums, chunk * CHUNK, cut)
        bits = _allowed(probe, tile.filters, chunk, bits) if bits else 0
        if not bits:
            continue
        own_cut = span_cut(probe, best, tile.spans, chunk)
        bits &= reaching(sums, chunk * CHUNK, own_cut) if own_cut <= FULL else 0
        while bits:
            if count == len(found):
                return -1
            found[count] = at = chunk * CHUNK + lowest_bit(bits)
            bits &= bits - 1
            count += sums[at] < high
    return count


@step
def harvest(scorer: Scorer, probe: Probe, tile: Tile, sums: Array, found: Array) -> None:
    """Score the rows whose sums reach the cut. Of many, the likeliest go first: they raise the cut."""
    best = scorer.best
    k = best.signed_scores.shape[1]
    cut, high, room = span_cut(probe, best, tile.spans, -1), FULL + 1, 2 * k + 8
    while cut < high:
        count = _list_positions(probe, best, tile, sums, cut, high, found[:room])
        if count < 0:
            cut, room = _cut_for_likeliest(probe, tile.filters, sums, cut, k), len(found)
            continue
        if count:
            _score(scorer, probe, tile.members, sums, found[:count])
        high, cut = cut, span_cut(probe, best, tile.spans, -1)


@step
def _score(scorer: Scorer, probe: Probe, members: Array, sums: Array, found: Array) -> None:
    index = scorer.index
    for at in found[:AHEAD]:
        fetch_row(index, members[at])
    spread(scorer.queries, probe.query, scorer.dense, 1.0)
    for i, at in enumerate(found):
        if i + AHEAD < len(found):
            fetch_row(index, members[found[i + AHEAD]])
        row = members[at]
        if sums[at] >= _cut(probe, scorer.best, index.sizes[row], index.sizes[row], index.id_order[row]):
            offer(scorer, probe.query, row, overlap(probe.rule.measure, scorer.dense, index, row))
    spread(scorer.queries, probe.query, scorer.dense, 0.0)


@step
def row_cut(rule: Rule, best: Best, row: int, units: float) -> int:
    """The least sum and slack with which any query could enter a row's own list, if lengths play no part."""
    probe = Probe(rule, row, 1.0, 0, 0, 0, units, 0, 0)
    return min(_cut(probe, best, 1.0, 1.0, np.int32(0)), FULL)  # type: ignore[arg-type]


@step
def harvest_for_rows(scorer: Scorer, probe: Probe, tile: Tile, sums: Array, row_cuts: Array, found: Array) -> None:
    """Offer the query to the tile's rows, where both sides are the same rows. A cut of 0 marks a row to leave out."""
    rule, queries, index, _, dense, best = scorer
    query, count = probe.query, 0
    # A crowd's first row stands for all its labels here.
    probe = Probe(rule, query, 1.0, signed(index.labels[query]), NEVER, probe.slack, 1.0, probe.start, probe.end)
    for chunk in _chunks(probe):
        bits = reaching_each(sums, row_cuts, chunk * CHUNK, probe.slack)
        if bits:
            bits = _allowed(probe, tile.filters, chunk, bits)
            while bits:
                found[count] = at = chunk * CHUNK + lowest_bit(bits)
                fetch_row(index, tile.members[at])
                bits &= bits - 1
                count += 1
    if count:
        spread(queries, query, dense, 1.0)
        for at in found[:count]:
            row = tile.members[at]
            if passes(queries, row, index.labels[query], index.times[query]):
                offer(scorer, row, query, overlap(rule.measure, dense, index, row))
                row_cuts[at] = row_cut(rule, best, row, tile.units)
        spread(queries, query, dense, 0.0)
