"""Rows that tie with many others, and so would survive every bound.

Rows are *twins* if they have the same weights, on the same terms but for rare ones: copies of one text, or
texts from one template. To a query that holds none of a row's rare terms, each twin scores at least as
well as that row. So past the first k by id, twins are *shadowed*: they leave the main search, and are found
through their rare terms alone.

One exception: a sum over both rows' terms meets the rare ones in another order for each twin, which can
move its last digit. A query with a score that close to a rounding step is scored against every shadowed row.
"""

from typing import NamedTuple

import numpy as np

from tfidf_spark.kernels.arrays import Array, Matrix
from tfidf_spark.kernels.jit import kernel, step
from tfidf_spark.kernels.search.best import Best, consider
from tfidf_spark.kernels.search.measures import Rows, Rule, spread

RARE_ROWS = 32
"""A term is rare if it has at most this many rows, or 2k. That caps the rows to score through it."""

_MIX = np.uint64(0x9E3779B97F4A7C15)


class Shadowed(NamedTuple):
    """The shadowed rows, and postings for their rare terms."""

    members: Array
    starts: Array
    positions: Array


def split_twins(matrix: Matrix, index: Rows, by_id: Array, keep: int) -> tuple[Array, Shadowed]:
    """The rows for the main search, and the shadowed ones. Exact copies past the first `keep` are in neither."""
    is_rare = np.bincount(matrix.indices, minlength=matrix.shape[1]) <= max(RARE_ROWS, 2 * keep)
    is_late = _late_twins(index, by_id, is_rare, keep)
    late = by_id[is_late]
    members = late[~_late_twins(index, late, np.zeros_like(is_rare), keep)]
    rows = matrix[members]
    rows.data *= is_rare[rows.indices]
    rows.eliminate_zeros()
    postings = rows.tocsc()
    return np.sort(by_id[~is_late]), Shadowed(members, postings.indptr, postings.indices)


def _late_twins(index: Rows, rows: Array, is_rare: Array, keep: int) -> Array:
    """Whether each of these rows comes after `keep` of its twins."""
    slots = 1 << (2 * len(rows)).bit_length()
    earlier = np.empty(len(rows), np.int32)
    _count_earlier_twins(index, rows, is_rare, np.zeros((slots, 3), np.int32), earlier)
    return earlier >= keep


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
    at, other_at = np.int64(index.offsets[row]), np.int64(index.offsets[other])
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
def _count_earlier_twins(index: Rows, rows: Array, is_rare: Array, table: Array, earlier: Array) -> None:
    """The hash table has a slot for each set of twins: how many there are, their fingerprint, and one row."""
    for i in range(len(rows)):
        fingerprint = np.int64(_fingerprint(index, rows[i], is_rare) >> np.uint64(33))
        slot = fingerprint & (len(table) - 1)
        while table[slot, 0] and not (
            table[slot, 1] == fingerprint and _are_twins(index, rows[i], table[slot, 2], is_rare)
        ):
            slot = (slot + 1) & (len(table) - 1)
        earlier[i] = table[slot, 0]
        table[slot, 0], table[slot, 1], table[slot, 2] = earlier[i] + 1, fingerprint, rows[i]


@kernel
def search_shadowed(
    rule: Rule, queries: Rows, index: Rows, shadowed: Shadowed, seen: Array, dense: Array, best: Best
) -> None:
    """Offer each query the shadowed rows that can matter to it. `seen` starts at -1 for each of them."""
    for query in range(len(best.counts)):
        spread(queries, query, dense, 1.0)
        if best.close_calls[query]:
            for row in shadowed.members:
                consider(rule, queries, query, dense, index, row, best)
        else:
            for term in queries.terms[queries.offsets[query] : queries.offsets[query + 1]]:
                for at in shadowed.positions[shadowed.starts[term] : shadowed.starts[term + 1]]:
                    if seen[at] != query:
                        seen[at] = query
                        consider(rule, queries, query, dense, index, shadowed.members[at], best)
        spread(queries, query, dense, 0.0)
