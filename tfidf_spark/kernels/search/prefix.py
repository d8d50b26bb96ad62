"""The search for a high threshold or short rows: two rows can only be close if they share one of their rarest terms.

The bound. Take terms rarest first, which is from a row's end. At the first term that two rows share, only
some *share* of each row's size is still to come, and the rest is unmatched. That is the row's *loss*, and
each measure has an *allowance* for the two losses. With shares x and y, and sizes A and B:

    cosine    ≤ √(x y)                    loss 1/x − 1     (1 + loss)(1 + loss) ≤ 1/t²
    jaccard   ≤ 1 / (1/x + 1/y − 1)       loss 1/x − 1     loss + loss ≤ 1/t − 1
    dice      ≤ 2 / (1/x + 1/y)           loss 1/x − 1     loss + loss ≤ 2/t − 2
    manhattan ≥ (1 − x) A + (1 − y) B     loss (1 − x) A   loss + loss ≤ t
    euclidean likewise, squared           loss (1 − x) A   loss + loss ≤ t²
    containment ≤ x                       loss 1/x − 1     the query's loss ≤ 1/t − 1
    dot       as the cosine, with t over the query's length and the greatest length of a row

Only terms within the allowance are indexed, least loss first. A posting also has a 64-bit signature of the
terms still to come. A query's term whose bit is not in it is unmatched too, which rules out most rows unread.
The allowance shrinks as a query's list fills, so short rows need no threshold to start from.
"""

from typing import NamedTuple

import numpy as np

from tfidf_spark.kernels.arrays import Array, offsets_of
from tfidf_spark.kernels.jit import kernel, signed, step
from tfidf_spark.kernels.search.admission import Scorer, consider, fetch_facts
from tfidf_spark.kernels.search.best import fetch_list, score_needed
from tfidf_spark.kernels.search.scoring import DISTANCES, ONE_SIDED, TICKS, Rows, compiled, fetch_row, mass, spread
from tfidf_spark.kernels.search.simd import prefetch, sum_selected

MARGIN = 1e-6
"""Shares are raised and losses lowered by this much, far above the error of a sum or of a float32."""
WHOLE = 190
"""A query's size in the bytes of its signature table. Rounding up 64 of them keeps their sum under 256."""
SCORING_COST = 25
"""Fetching a row to score it costs as much as this many postings, and each of its terms one more."""
QUEUE = 12
"""So many rows are fetched together, and then scored."""

_allowance, _allowance_left = compiled("allowance"), compiled("allowance_left")
_scale = compiled("scale")


class Postings(NamedTuple):
    """For each term, the rows that have it within their allowance, least loss first."""

    starts: Array
    losses: Array
    signatures: Array
    rows: Array


class Work(NamedTuple):
    """Buffers for one query."""

    table: Array  # The query's size on each bit of a signature.
    shares: Array  # The same, before rounding.
    seen: Array  # The last query that scored each row.
    queue: Array
    most_size: float  # Of any indexed row.


def scaled_floors(measure: int, queries: Rows, index: Rows, thresholds: Array) -> Array:
    """The least unrounded signed score that counts for each query, as the allowance takes it."""
    floors = thresholds - 0.5 / TICKS
    _scale_floors(measure, queries.sizes, index.sizes.max(), floors)
    return floors


@kernel
def _scale_floors(measure: int, sizes: Array, most_size: float, floors: Array) -> None:
    for query, size in enumerate(sizes):
        floors[query] /= _scale(measure, (size, most_size))


@kernel
def allowance_for(measure: int, signed_score: float) -> float:
    """What the two losses may come to, for a pair with this unrounded signed score."""
    return _allowance(measure, (min(signed_score, 0.0 if measure in DISTANCES else 1.0),))


@step
def _loss(measure: int, share: float, size: float) -> float:
    share = min(share + MARGIN, 1.0)
    return ((1.0 - share) * size if measure in DISTANCES else 1.0 / share - 1.0) * (1.0 - MARGIN)


@step
def _left(measure: int, allowance: float, loss: float) -> float:
    """The most that the other row may lose."""
    return _allowance_left(measure, (allowance, loss))


@step
def _least_share(measure: int, allowance: float, size: float) -> float:
    """The share whose loss takes the whole allowance."""
    return (1.0 - allowance / size if measure in DISTANCES else 1.0 / (1.0 + allowance)) - 4.0 * MARGIN


@step
def _bit(term: int) -> int:
    return ((term * 0x9E3779B1) >> 26) & 63


@kernel
def _list_postings(measure: int, allowance: float, index: Rows, members: Array, found: Postings) -> int:
    """Fill in the postings row by row, with each one's term and loss in `starts`, and return their number."""
    count = 0
    for row in members:
        size, coming, signature = index.sizes[row], 0.0, 0
        for entry in range(index.offsets[row], index.offsets[row + 1]):
            coming += mass(measure, index.weights[entry])
            signature |= 1 << _bit(index.terms[entry])
            loss = 0.0 if measure in ONE_SIDED else _loss(measure, coming / size, size)
            if loss <= allowance:
                found.losses[2 * count], found.starts[2 * count + 1] = min(loss, 1e38), index.terms[entry]
                found.signatures[count], found.rows[count] = signature, row
                count += 1
    return count


def index_prefixes(measure: int, floor: float, index: Rows, members: Array, width: int) -> Postings:
    """Postings for every pair whose scaled signed score reaches the floor."""
    keys, signatures, rows = (np.empty(len(index.terms), kind) for kind in (np.int64, np.int64, np.int32))
    # A key has the term above the loss. Floats that are not negative sort as their bits do.
    found = Postings(keys.view(np.uint32), keys.view(np.float32), signatures, rows)
    count = _list_postings(measure, allowance_for(measure, floor), index, members, found)
    order = np.argsort(keys[:count])
    starts = offsets_of(np.bincount(found.starts[1 : 2 * count : 2], minlength=width)).astype(np.uint32)
    losses = found.losses[::2][order]
    del found, keys
    return Postings(starts, losses, signatures[order], rows[order])


def search_prefixes(scorer: Scorer, chosen: Array, postings: Postings, budget: float) -> int:
    """Search for the chosen queries in turn until the budget, in postings, is spent. Return how many are done."""
    sizes = scorer.indexed.sizes
    seen = np.full(len(sizes), -1, np.int32)
    work = Work(np.empty(64, np.uint8), np.empty(64), seen, np.empty(QUEUE, np.int64), sizes.max())
    return _search(scorer, chosen, postings, work, budget)


@kernel
def _search(scorer: Scorer, chosen: Array, postings: Postings, work: Work, budget: float) -> int:
    measure, queries = scorer.rule.measure, scorer.queries
    for done, query in enumerate(chosen):
        if budget < 0:
            return done
        _fetch_ahead(scorer, chosen, done, postings)
        _fill_table(measure, queries, query, work)
        spread(queries, query, scorer.dense, 1.0)
        size = coming = queries.sizes[query]
        for entry in range(signed(queries.offsets[query + 1]) - 1, signed(queries.offsets[query]) - 1, -1):
            cost = _walk(scorer, query, queries.terms[entry], _loss(measure, coming / size, size), postings, work)
            if cost < 0:
                break
            budget -= cost
            coming -= mass(measure, queries.weights[entry])
        spread(queries, query, scorer.dense, 0.0)
    return len(chosen)


@step
def _fetch_ahead(scorer: Scorer, chosen: Array, done: int, postings: Postings) -> None:
    """Each of the next queries takes one more step from its number to its postings."""
    queries = scorer.queries
    if done + 4 >= len(chosen):
        return
    prefetch(queries.offsets, chosen[done + 4])
    prefetch(queries.sizes, chosen[done + 4])
    fetch_list(scorer.best, chosen[done + 4])
    fetch_row(queries, chosen[done + 3])
    for ahead in (2, 1):
        query = chosen[done + ahead]
        end = signed(queries.offsets[query + 1])
        for entry in range(max(signed(queries.offsets[query]), end - 8), end):
            if ahead == 2:
                prefetch(postings.starts, queries.terms[entry])
            else:
                prefetch(postings.losses, postings.starts[queries.terms[entry]])
                prefetch(postings.signatures, postings.starts[queries.terms[entry]])


@step
def _fill_table(measure: int, queries: Rows, query: int, work: Work) -> None:
    for bit in range(64):
        work.shares[bit] = 0.0
    for entry in range(queries.offsets[query], queries.offsets[query + 1]):
        work.shares[_bit(queries.terms[entry])] += mass(measure, queries.weights[entry])
    factor = WHOLE / queries.sizes[query]
    for bit in range(64):
        work.table[bit] = np.uint8(np.ceil(work.shares[bit] * factor))


@step
def _limits(measure: int, signed_score: float, size: float, own_loss: float) -> tuple[float, float, int]:
    """The allowance, the most that a row may lose, and the least of the query's table that it must match."""
    allowance = allowance_for(measure, signed_score)
    least_matched = int(max(_least_share(measure, allowance, size), 0.0) * WHOLE)
    return allowance, _left(measure, allowance, own_loss), least_matched


@step
def _walk(scorer: Scorer, query: int, term: int, own_loss: float, postings: Postings, work: Work) -> int:
    """Score the rows in one term's postings that pass both tests. Return the cost, or -1 past the query's prefix."""
    measure, index, size = scorer.rule.measure, scorer.indexed, scorer.queries.sizes[query]
    scale = _scale(measure, (size, work.most_size))
    at, end = signed(postings.starts[term]), signed(postings.starts[term + 1])
    cost, count = -at, QUEUE
    while count == QUEUE:
        needed = score_needed(scorer.best, query, signed(0))
        allowance, left, least_matched = _limits(measure, needed / scale, size, own_loss)
        if left < 0:
            return cost + at if at > postings.starts[term] else -1
        count = 0
        while at < end and count < QUEUE and postings.losses[at] <= left:
            matched = sum_selected(work.table, postings.signatures[at])
            if matched >= least_matched and postings.losses[at] <= _left(
                measure, allowance, _loss(measure, matched / WHOLE, size)
            ):
                work.queue[count] = row = signed(postings.rows[at])
                fetch_facts(scorer, row)
                prefetch(work.seen, row)
                count += 1
            at += 1
        for row in work.queue[:count]:
            fetch_row(index, row)
        for row in work.queue[:count]:
            if work.seen[row] != query:
                work.seen[row] = query
                consider(scorer, query, row)
                cost += SCORING_COST + signed(index.offsets[row + 1] - index.offsets[row])
    return cost + at
