"""The search for a high threshold or short rows, by the postings of `postings.py`.

A query walks the postings of its rarest terms while both losses are within the allowance. That shrinks as its list
fills, so short rows need no threshold to start from.

Signatures rule out most rows unread. Of the query, only the terms to come whose bits are in the signature can be
matched. Of the row, no more than its peak can be matched for each of those bits. The rest of both is lost too.
"""

from typing import NamedTuple

import numpy as np

from tfidf_spark.kernels.arrays import Array
from tfidf_spark.kernels.jit import kernel, signed, step
from tfidf_spark.kernels.search.admission import Scorer, consider, fetch_facts
from tfidf_spark.kernels.search.best import fetch_list, score_needed
from tfidf_spark.kernels.search.filters import passes
from tfidf_spark.kernels.search.postings import BITS, MARGIN, WHOLE, Postings, allowance_for, bit_of, loss_of
from tfidf_spark.kernels.search.scoring import DISTANCES, ONE_SIDED, TICKS, Rows, compiled, fetch_row, mass, spread
from tfidf_spark.kernels.search.simd import bit_count, prefetch, sum_selected

SCORING_COST = 40
"""Fetching a row to score it costs as much as this many postings, and each of its terms two more."""
QUEUE, RUN = 12, 16
"""So many rows are fetched together, and then scored; and so many postings are tested together."""

_allowance_left, _scale = compiled("allowance_left"), compiled("scale")


class Work(NamedTuple):
    """Buffers for one query."""

    table: Array  # Each bit of a signature has the share of the query that is still to come on it, as a byte.
    masses: Array  # These are the same, unscaled and unrounded.
    counts: Array  # So many terms make up each of them.
    losses: Array  # A row of size 1 has this loss with each such byte as its share.
    seen: Array  # This has the last query that scored each row.
    queue: Array
    most_size: float  # No indexed row is larger.


def scaled_floors(measure: int, queries: Rows, index: Rows, thresholds: Array) -> Array:
    """The least unrounded signed score that counts for each query, as the allowance takes it."""
    floors = thresholds - 0.5 / TICKS
    _scale_floors(measure, queries.sizes, index.sizes.max(), floors)
    return floors


@kernel
def _scale_floors(measure: int, sizes: Array, most_size: float, floors: Array) -> None:
    for query, size in enumerate(sizes):
        floors[query] /= _scale(measure, (size, most_size))


@step
def _left(measure: int, allowance: float, loss: float) -> float:
    """The most that the other row may lose."""
    return _allowance_left(measure, (allowance, loss))


@step
def _least_share(measure: int, allowance: float, size: float) -> float:
    """The share whose loss takes the whole allowance."""
    return (1.0 - allowance / size if measure in DISTANCES else 1.0 / (1.0 + allowance)) - 4.0 * MARGIN


def search_prefixes(scorer: Scorer, chosen: Array, postings: Postings, budget: float) -> int:
    """Search for the chosen queries in turn until the budget, in postings, is spent. Return how many are done."""
    sizes = scorer.indexed.sizes
    seen = np.full(len(sizes), -1, np.int32)
    work = Work(
        np.zeros(64, np.uint8),
        np.zeros(BITS),
        np.zeros(BITS, np.int32),
        np.empty(256),
        seen,
        np.empty(QUEUE + RUN, np.int64),
        sizes.max(),
    )
    return _search(scorer, chosen, postings, work, budget)


@kernel
def _search(scorer: Scorer, chosen: Array, postings: Postings, work: Work, budget: float) -> int:
    measure, queries = scorer.rule.measure, scorer.queries
    for share in range(len(work.losses)):
        work.losses[share] = loss_of(measure, share / WHOLE, 1.0)
    for done, query in enumerate(chosen):
        if budget < 0:
            return done
        _fetch_ahead(scorer, chosen, done, postings)
        bits = _fill_table(measure, queries, query, work)
        spread(queries, query, scorer.dense, 1.0)
        size = coming = queries.sizes[query]
        for entry in range(signed(queries.offsets[query + 1]) - 1, signed(queries.offsets[query]) - 1, -1):
            cost = _walk(
                scorer, query, queries.terms[entry], loss_of(measure, coming / size, size), bits, postings, work
            )
            if cost < 0:
                break
            budget -= cost
            bit, passed = bit_of(queries.terms[entry]), mass(measure, queries.weights[entry])
            coming -= passed
            work.masses[bit] -= passed
            work.table[bit] = np.uint8(np.ceil(max(work.masses[bit], 0.0) * WHOLE / size))
            work.counts[bit] -= 1
            bits &= ~(signed(work.counts[bit] == 0) << bit)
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
def _fill_table(measure: int, queries: Rows, query: int, work: Work) -> int:
    """Return the bits of the query's terms."""
    bits, factor = 0, WHOLE / queries.sizes[query]
    for bit in range(BITS):
        work.masses[bit], work.table[bit], work.counts[bit] = 0.0, 0, 0
    for entry in range(queries.offsets[query], queries.offsets[query + 1]):
        bit = bit_of(queries.terms[entry])
        work.masses[bit] += mass(measure, queries.weights[entry])
        work.table[bit] = np.uint8(np.ceil(work.masses[bit] * factor))
        work.counts[bit] += 1
        bits |= 1 << bit
    return bits


@step
def _may_match(
    measure: int, allowance: float, size: float, bits: int, signature: int, row_loss: float, work: Work
) -> bool:
    """Whether both rows' losses are within the allowance, with all that a signature shows to be unmatched."""
    own_loss = work.losses[sum_selected(work.table, signature)]
    if measure in DISTANCES:  # The row's peak is a share, and its size is not at hand.
        own_loss *= size
    elif measure not in ONE_SIDED:
        share = min(bit_count(signature & bits) * (signature >> BITS & 255), WHOLE)
        row_loss = max(row_loss, work.losses[share])
    return row_loss <= _left(measure, allowance, own_loss)


@step
def _sift(
    scorer: Scorer,
    query: int,
    limits: tuple[float, float],
    bits: int,
    postings: Postings,
    at: int,
    end: int,
    work: Work,
) -> tuple[int, int]:
    """Queue some postings that pass every test. Return where that stopped, and how many there are.

    The limits are the allowance, and the most that a row may lose.
    """
    measure, size, (allowance, left), count = scorer.rule.measure, scorer.queries.sizes[query], limits, 0
    while at < end and count < QUEUE and postings.losses[at] <= left:
        # Losses ascend, so the first of a run tells the least that any of it must match. That test needs no branch.
        least_share = _least_share(measure, _left(measure, allowance, float(postings.losses[at])), size)
        least_matched, passed = int(max(least_share, 0.0) * WHOLE), count
        for posting in range(np.uint32(at), np.uint32(min(at + RUN, end))):
            work.queue[np.uint32(passed)] = posting
            is_wanted = sum_selected(work.table, postings.signatures[posting]) >= least_matched
            if scorer.rule.is_filtered:
                is_wanted &= passes(scorer.queries, query, postings.filters[posting, 0], postings.filters[posting, 1])
            passed += is_wanted
        at = min(at + RUN, end)
        for posting in work.queue[count:passed]:
            signature, row_loss = postings.signatures[posting], float(postings.losses[posting])
            work.queue[count] = posting
            count += _may_match(measure, allowance, size, bits, signature, row_loss, work)
    return at, count


@step
def _walk(scorer: Scorer, query: int, term: int, own_loss: float, bits: int, postings: Postings, work: Work) -> int:
    """Score the rows in one term's postings that pass every test. Return the cost, or -1 past the query's prefix."""
    measure, index, size = scorer.rule.measure, scorer.indexed, scorer.queries.sizes[query]
    scale = _scale(measure, (size, work.most_size))
    at, end = signed(postings.starts[term]), signed(postings.starts[term + 1])
    cost, count = -at, QUEUE
    while count >= QUEUE:
        allowance = allowance_for(measure, score_needed(scorer.best, query, signed(0)) / scale)
        left = _left(measure, allowance, own_loss)
        if left < 0:
            return cost + at if at > postings.starts[term] else -1
        at, count = _sift(scorer, query, (allowance, left), bits, postings, at, end, work)
        for i in range(count):
            work.queue[i] = row = signed(postings.rows[work.queue[i]])
            fetch_facts(scorer, row)
            prefetch(work.seen, row)
        for row in work.queue[:count]:
            fetch_row(index, row)
        for row in work.queue[:count]:
            if work.seen[row] != query:
                work.seen[row] = query
                consider(scorer, query, row)
                cost += SCORING_COST + 2 * signed(index.offsets[row + 1] - index.offsets[row])
    return cost + at
