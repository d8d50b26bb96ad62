"""Rows that tie with many others, and so would survive every bound.

Rows are *twins* if they have the same weights, on the same terms but for rare ones: copies of one text, or
texts from one template. To a query that holds none of a row's rare terms, each twin scores at least as
well as that row. So past the first k by id, twins are *shadowed*: they leave the main search, and are found
through their rare terms alone.

One exception: a sum over both rows' terms meets the rare ones in another order for each twin, which can
move its last digit. Where their score is that close to a rounding step, all twins of a set are scored.
"""

from typing import NamedTuple

import numpy as np

from tfidf_spark.kernels.arrays import Array, Matrix, offsets_of
from tfidf_spark.kernels.jit import kernel, signed, step
from tfidf_spark.kernels.search.best import Best, consider
from tfidf_spark.kernels.search.scoring import TICKS, Rows, Rule, is_near_half_tick, overlap, signed_score_of, spread

RARE_ROWS = 32
"""A term is rare if it has at most this many rows, or 2k. That caps the rows to score through it."""

_MIX = np.uint64(0x9E3779B97F4A7C15)


class Shadowed(NamedTuple):
    """The shadowed rows, and postings for their rare terms."""

    members: Array  # Set by set.
    set_starts: Array
    starts: Array
    positions: Array


def split_twins(matrix: Matrix, index: Rows, by_id: Array, max_duplicates: int) -> tuple[Array, Shadowed]:
    """The rows for the main search, and the shadowed ones. Exact copies past `max_duplicates` are in neither."""
    is_rare = np.bincount(matrix.indices, minlength=matrix.shape[1]) <= max(RARE_ROWS, 2 * max_duplicates)
    is_late, sets = _late_twins(index, by_id, is_rare, max_duplicates)
    late = by_id[is_late]
    stays = ~_late_twins(index, late, np.zeros_like(is_rare), max_duplicates)[0]
    sets = sets[is_late][stays]
    members, set_starts = late[stays][np.argsort(sets)], offsets_of(np.unique(sets, return_counts=True)[1])
    rows = matrix[members]
    rows.data *= is_rare[rows.indices]
    rows.eliminate_zeros()
    postings = rows.tocsc()
    return np.sort(by_id[~is_late]), Shadowed(members, set_starts, postings.indptr, postings.indices)


def _late_twins(index: Rows, rows: Array, is_rare: Array, max_duplicates: int) -> tuple[Array, Array]:
    """Whether each of these rows comes after `max_duplicates` of its twins, and a number for its set of twins."""
    slots = 1 << (2 * len(rows)).bit_length()
    earlier, sets = np.empty((2, len(rows)), np.int32)
    _count_earlier_twins(index, rows, is_rare, np.zeros((slots, 3), np.int32), earlier, sets)
    return earlier >= max_duplicates, sets


@step
def _fingerprint(index: Rows, row: int, is_rare: Array) -> np.uint64:
    mixed, bits = np.uint64(index.groups[row]), index.weights.view(np.uint64)
    for entry in range(index.offsets[row], index.offsets[row + 1]):
        term = index.terms[entry]
        part = (bits[entry] + (np.uint64(0) if is_rare[term] else np.uint64(term + 1))) * _MIX
        mixed += part ^ (part >> np.uint64(29))
    return mixed * _MIX


@step
def _are_twins(index: Rows, row: int, other: int, is_rare: Array) -> bool:
    at, other_at = signed(index.offsets[row]), signed(index.offsets[other])
    length = index.offsets[row + 1] - at
    if index.offsets[other + 1] - other_at != length or index.groups[row] != index.groups[other]:
        return False
    for i in range(length):
        term, other_term = index.terms[at + i], index.terms[other_at + i]
        is_same_term = term == other_term or (is_rare[term] and is_rare[other_term])
        if not is_same_term or index.weights[at + i] != index.weights[other_at + i]:
            return False
    return True


@kernel
def _count_earlier_twins(index: Rows, rows: Array, is_rare: Array, table: Array, earlier: Array, sets: Array) -> None:
    """The hash table has a slot for each set of twins: how many there are, their fingerprint, and one row."""
    for i in range(len(rows)):
        fingerprint = signed(_fingerprint(index, rows[i], is_rare) >> np.uint64(33))
        slot = fingerprint & (len(table) - 1)
        while table[slot, 0] and not (
            table[slot, 1] == fingerprint and _are_twins(index, rows[i], table[slot, 2], is_rare)
        ):
            slot = (slot + 1) & (len(table) - 1)
        earlier[i], sets[i] = table[slot, 0], slot
        table[slot, 0], table[slot, 1], table[slot, 2] = earlier[i] + 1, fingerprint, rows[i]


@kernel
def search_shadowed(
    rule: Rule, queries: Rows, index: Rows, shadowed: Shadowed, seen: Array, dense: Array, best: Best
) -> None:
    """Offer each query the shadowed rows that can matter to it. `seen` starts at -1 for each of them."""
    for query in range(len(best.counts)):
        spread(queries, query, dense, 1.0)
        for term in queries.terms[queries.offsets[query] : queries.offsets[query + 1]]:
            for at in shadowed.positions[shadowed.starts[term] : shadowed.starts[term + 1]]:
                if seen[at] != query:
                    seen[at] = query
                    consider(rule, queries, query, dense, index, shadowed.members[at], best)
        for number in range(len(shadowed.set_starts) - 1 if best.close_calls[query] else 0):
            start, end = shadowed.set_starts[number], shadowed.set_starts[number + 1]
            _settle_close_call(rule, queries, query, index, shadowed.members[start:end], seen[start:end], dense, best)
        spread(queries, query, dense, 0.0)


@step
def _settle_close_call(
    rule: Rule, queries: Rows, query: int, index: Rows, twins: Array, seen: Array, dense: Array, best: Best
) -> None:
    """Score the twins that share no rare term with the query, if the first shows that their order of sum matters."""
    is_first = True
    for at, row in enumerate(twins):
        if seen[at] == query:
            continue
        if is_first:
            signed_score = signed_score_of(
                rule.measure, overlap(rule.measure, dense, index, row), queries, query, index, row
            )
            is_in_reach = signed_score + abs(signed_score) * rule.error + 1 / TICKS >= best.thresholds[query]
            if not (is_in_reach and is_near_half_tick(signed_score, queries, query, index, row)):
                return
            is_first = False
        consider(rule, queries, query, dense, index, signed(row), best)
