"""Rows that tie with many others, and so would survive every bound.

Rows are *twins* if they have the same weights, on the same terms but for rare ones: copies of one text, or
texts from one template. They score alike with a query that holds none of their rare terms, and better with one that
does. So of a *crowd* of twins only the first by id takes part in the search, and stands for all: `admission.py` goes
through the crowd when that row is found, and finds the twins that share a rare term through those terms.
"""

from typing import NamedTuple

import numpy as np

from tfidf_spark.kernels.arrays import Array, matrix_of, offsets_of, positions_in_rows
from tfidf_spark.kernels.jit import kernel, signed, step
from tfidf_spark.kernels.search.filters import NEVER, NO_LABEL, passes
from tfidf_spark.kernels.search.postings import loss_of
from tfidf_spark.kernels.search.scoring import Rows, mass

RARE_ROWS = 32
"""A term is rare if it has at most this many rows, or 2k. That caps the rows to score through it."""

_MIX = np.uint64(0x9E3779B97F4A7C15)
_TIME, _LABEL, _OTHER_TIME = range(3)


class Crowds(NamedTuple):
    """The sets of more than `most` twins."""

    most: int  # A query needs no more twins from one crowd.
    numbers: Array  # Each indexed row has the crowd that it stands for, or -1.
    members: Array  # Each is [row, label, time]; they come crowd by crowd, in the order of ids.
    starts: Array
    # A binary tree over the members. A node has the earliest time below it, that row's label, and the earliest time
    # with another label. One of the two times tells whether a query takes any row below the node.
    tree: Array
    is_rare: Array  # This has an entry for each term.
    dense: Array  # A buffer over all terms.


class RarePostings(NamedTuple):
    """For each rare term, the crowds' members that have it."""

    starts: Array
    members: Array


def find_crowds(
    measure: int, index: Rows, by_id: Array, df: Array, most: int, allowance: float
) -> tuple[Crowds, RarePostings]:
    """The crowds among these rows, given how many rows each term has, and what a row may lose at the threshold."""
    is_rare = df <= max(RARE_ROWS, 2 * most)
    sets = np.zeros(len(by_id), np.int32)
    table = np.zeros((1 << (2 * len(sets)).bit_length(), 2), np.int32)
    _find_first_twins(measure, allowance, index, is_rare, table, sets)
    rows = by_id[(np.bincount(sets)[sets] > most)[by_id]]
    rows = rows[np.argsort(sets[rows], kind="stable")]
    starts = offsets_of(np.unique(sets[rows], return_counts=True)[1])
    numbers = np.full(len(sets), -1, np.int32)
    numbers[rows[starts[:-1]]] = np.arange(len(starts) - 1)
    members = np.column_stack([rows, index.labels[rows], index.times[rows]]).astype(np.int32)
    crowds = Crowds(most, numbers, members, starts, _tree(members, sets[rows], most), is_rare, np.zeros(len(df)))

    matrix = matrix_of(index.offsets, index.terms.view(np.int32), index.weights, len(df))[rows]
    matrix.data *= is_rare[matrix.indices]
    matrix.eliminate_zeros()
    postings = matrix.tocsc()
    return crowds, RarePostings(postings.indptr, postings.indices)


def standing_in(index: Rows, crowds: Crowds) -> tuple[Rows, Array]:
    """The index with filters that let a crowd's first row pass if any member does, and the rows to search."""
    rows, labels, times = crowds.members.T
    firsts = crowds.starts[:-1]
    index = index._replace(labels=index.labels.copy(), times=index.times.copy())
    is_mixed = np.minimum.reduceat(labels, firsts) < np.maximum.reduceat(labels, firsts)
    index.labels[rows[firsts][is_mixed]] = NO_LABEL - 1 - np.flatnonzero(is_mixed)
    index.times[rows[firsts]] = np.minimum.reduceat(times, firsts)
    is_searched = np.ones(len(index.sizes), np.bool_)
    is_searched[rows] = crowds.numbers[rows] >= 0
    return index, np.flatnonzero(is_searched)


def _tree(members: Array, sets: Array, most: int) -> Array:
    leaves = 1 << len(members).bit_length()
    tree = np.full((2 * leaves, 3), NEVER, np.int32)
    _, labels, times = members.T
    tree[leaves : leaves + len(members), :2] = np.column_stack([times, labels])
    if labels.any():
        # Leave out a twin that has `most` before it with its own label and time. So `most` + 1 twins that a query
        # takes have two labels if the crowd has, which `reaching` relies on.
        order = np.lexsort((times, labels, sets))
        is_first = np.diff(np.column_stack([sets, labels, times])[order], axis=0, prepend=-1).any(axis=1)
        places = positions_in_rows(np.append(np.flatnonzero(is_first), len(order)))
        tree[leaves + order[places >= most], _TIME] = NEVER
    _fill_tree(tree)
    return tree


@kernel
def _fill_tree(tree: Array) -> None:
    for node in range(len(tree) // 2 - 1, 0, -1):
        early = 2 * node + (tree[2 * node + 1, _TIME] < tree[2 * node, _TIME])
        late, label = early ^ 1, tree[early, _LABEL]
        tree[node, _TIME], tree[node, _LABEL] = tree[early, _TIME], label
        other = tree[late, _OTHER_TIME if tree[late, _LABEL] == label else _TIME]
        tree[node, _OTHER_TIME] = min(tree[early, _OTHER_TIME], other)


@step
def _takes_any(queries: Rows, query: int, tree: Array, node: int) -> bool:
    return passes(queries, query, tree[node, _LABEL], tree[node, _TIME]) or (
        tree[node, _OTHER_TIME] < queries.times[query]
    )


@step
def next_member(queries: Rows, query: int, tree: Array, at: int) -> int:
    """The first member from this one on that the query takes. It may lie in a later crowd, or past the last."""
    leaves = len(tree) // 2
    node = leaves + at
    while not _takes_any(queries, query, tree, node):
        while node & 1:
            node >>= 1
        if node == 0:
            return leaves
        node += 1
    while node < leaves:
        node = 2 * node + (not _takes_any(queries, query, tree, 2 * node))
    return node - leaves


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


@step
def _may_tie(measure: int, allowance: float, index: Rows, row: int, is_rare: Array) -> bool:
    """Whether a row can reach the threshold without its rare terms. If not, its ties with its twins cost nothing."""
    common = 0.0
    for entry in range(index.offsets[row], index.offsets[row + 1]):
        common += mass(measure, index.weights[entry]) * (not is_rare[index.terms[entry]])
    return loss_of(measure, common / index.sizes[row], index.sizes[row]) <= allowance


@kernel
def _find_first_twins(measure: int, allowance: float, index: Rows, is_rare: Array, table: Array, firsts: Array) -> None:
    """The hash table has a slot for each set of twins: their fingerprint, which is odd, and their first row."""
    for row in range(len(firsts)):
        if allowance < np.inf and not _may_tie(measure, allowance, index, row, is_rare):
            firsts[row] = row
            continue
        fingerprint = signed(_fingerprint(index, row, is_rare) >> np.uint64(33))
        slot, fingerprint = fingerprint & (len(table) - 1), fingerprint | 1
        while table[slot, 0] and not (
            table[slot, 0] == fingerprint and _are_twins(index, row, table[slot, 1], is_rare)
        ):
            slot = (slot + 1) & (len(table) - 1)
        if not table[slot, 0]:
            table[slot, 0], table[slot, 1] = fingerprint, row
        firsts[row] = table[slot, 1]
