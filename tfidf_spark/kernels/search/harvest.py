"""From a query's sums over a tile to exact scores, for just the rows whose bound could win a place."""

from typing import NamedTuple

import numpy as np

from tfidf_spark.kernels.arrays import Array
from tfidf_spark.kernels.jit import kernel, signed, step
from tfidf_spark.kernels.search.admission import Scorer, fetch_facts, offer
from tfidf_spark.kernels.search.best import Best, fetch_list, score_needed
from tfidf_spark.kernels.search.filters import NEVER, passes
from tfidf_spark.kernels.search.scoring import AHEAD, Rows, Rule, fetch_row, overlap, overlap_needed, spread
from tfidf_spark.kernels.search.simd import CHUNK, bit_count, lowest_bit, passing, reaching, reaching_each
from tfidf_spark.kernels.search.tiles import FULL, Tile

# A *candidate* is a pair to score. Candidates wait in a queue, so that their rows are fetched ahead of time. One that
# is for the row's own list has the row's position in the tile, and one for the query's list has -1.
_QUERY, _ROW, _BOUND, _POSITION = range(4)


class Probe(NamedTuple):
    """One query, as it meets one tile."""

    rule: Rule
    query: int
    size: float
    label: int
    time: int
    slack: int
    units: float
    start: int  # The rows of its group lie between these positions.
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
    return _cut(probe, best, spans[span, 0], spans[span, 1], int(spans[span, 2]))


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
def _queue(found: Array, count: int, probe: Probe, members: Array, sums: Array, at: int, position: int) -> None:
    found[count, _QUERY], found[count, _ROW] = probe.query, members[at]
    found[count, _BOUND], found[count, _POSITION] = sums[at] + probe.slack, position


@step
def _queue_between(
    probe: Probe, best: Best, tile: Tile, sums: Array, cut: int, high: int, found: Array, count: int
) -> int:
    """Queue the rows whose sums lie from `cut` to under `high`, and reach their own chunk's cut.

    Return the queue's new length, or -1 if `found` cannot hold it.
    """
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
            at = chunk * CHUNK + lowest_bit(bits)
            bits &= bits - 1
            _queue(found, count, probe, tile.members, sums, at, -1)
            count += sums[at] < high
    return count


@step
def queue_for_query(
    probe: Probe, best: Best, tile: Tile, sums: Array, high: int, found: Array, count: int
) -> tuple[int, int]:
    """Queue the rows whose sums reach the query's cut and lie under `high`. Return the queue's new length, and 0.

    Of many, only the likeliest are queued, since they will raise the cut. The second value is then the `high` with
    which to ask for the rest, once the queue has been scored.
    """
    k, cut, rest = best.signed_scores.shape[1], span_cut(probe, best, tile.spans, -1), 0
    room = count + 2 * k + 8 if high > FULL else len(found)
    while cut < high:
        queued = _queue_between(probe, best, tile, sums, cut, high, found[:room], count)
        if queued >= 0:
            return queued, rest
        cut = rest = _cut_for_likeliest(probe, tile.filters, sums, cut, k)
        room = len(found)
    return count, 0


@step
def row_cut(rule: Rule, best: Best, row: int, units: float) -> int:
    """The least sum and slack with which any query could enter a row's own list, if lengths play no part."""
    return min(_cut(Probe(rule, row, 1.0, 0, 0, 0, units, 0, 0), best, 1.0, 1.0, 0), FULL)


@step
def queue_for_rows(probe: Probe, label: int, tile: Tile, sums: Array, row_cuts: Array, found: Array, count: int) -> int:
    """Queue the rows whose own lists the query could enter, given its label as a row. A cut of 0 leaves a row out."""
    probe = Probe(probe.rule, probe.query, 1.0, label, NEVER, probe.slack, 1.0, probe.start, probe.end)
    for chunk in _chunks(probe):
        bits = reaching_each(sums, row_cuts, chunk * CHUNK, probe.slack)
        bits = _allowed(probe, tile.filters, chunk, bits) if bits else 0
        while bits:
            at = chunk * CHUNK + lowest_bit(bits)
            bits &= bits - 1
            _queue(found, count, probe, tile.members, sums, at, at)
            count += 1
    return count


@step
def _fetch_ahead(scorer: Scorer, found: Array, at: int) -> None:
    if at + 2 * AHEAD < len(found):
        fetch_facts(scorer, found[at + 2 * AHEAD, _ROW])
        fetch_list(scorer.best, found[at + 2 * AHEAD, _QUERY if found[at + 2 * AHEAD, _POSITION] < 0 else _ROW])
    if 0 <= at + AHEAD < len(found):
        fetch_row(scorer.indexed, found[at + AHEAD, _ROW])
        if at + AHEAD == 0 or found[at + AHEAD, _QUERY] != found[at + AHEAD - 1, _QUERY]:
            fetch_row(scorer.queries, found[at + AHEAD, _QUERY])


@kernel
def score_queue(scorer: Scorer, units: float, found: Array, row_cuts: Array) -> None:
    """Score the candidates whose bounds still reach their cuts."""
    rule, queries, index, _, dense, best = scorer
    spread_query = found[0, _QUERY]
    spread(queries, spread_query, dense, 1.0)
    for at in range(-2 * AHEAD, len(found)):
        _fetch_ahead(scorer, found, at)
        if at < 0:
            continue
        query, row, position = found[at, _QUERY], found[at, _ROW], found[at, _POSITION]
        owner, other = (query, row) if position < 0 else (row, query)
        probe, size = Probe(rule, owner, queries.sizes[owner], 0, 0, 0, units, 0, 0), index.sizes[other]
        if _cut(probe, best, size, size, signed(index.id_order[other])) > found[at, _BOUND]:
            continue
        if rule.is_filtered and not passes(queries, owner, index.labels[other], index.times[other]):
            continue
        if query != spread_query:
            spread(queries, spread_query, dense, 0.0)
            spread(queries, query, dense, 1.0)
            spread_query = query
        offer(scorer, owner, other, overlap(rule.measure, dense, index, row))
        if position >= 0:
            row_cuts[position] = row_cut(rule, best, row, units)
    spread(queries, spread_query, dense, 0.0)
