"""A segment's terms in two parts: a *head* of frequent terms, which is stored dense, and the *tail*.

The lightest head terms ("the", "of") are half of all the work and barely move a score, so one more column,
the *lump*, can stand in for all of them. It holds a row's length over those terms: by Cauchy-Schwarz the
product of two lengths is at least the sum of the products, and the minimum of two sums is at least the sum
of the minima.
"""

from typing import NamedTuple

import numpy as np

from tfidf_spark.kernels.arrays import Array, Matrix, matrix_of
from tfidf_spark.kernels.jit import kernel
from tfidf_spark.kernels.search.scoring import PRODUCTS, Rows, mass

HEAD_SHARE = 0.021
"""From this share of the rows on, adding a term to all rows at once beats walking its postings."""
MOST_COLUMNS = 4096
LUMP_SHARE = 0.022
"""The lump's part of an average row. More loosens the bound by more than it saves."""

LONG_HEAD = 160
"""Rows with more head terms than this are long. They are slow to score and their scores lie close together,
so they get the tightest bound: no lump, and 16 bits for a weight where others have 8."""

LUMP, TAIL, UNUSED = 0, -1, -2


class Layout(NamedTuple):
    """Where each term goes."""

    columns: Array  # For each term: its head column, or TAIL, or UNUSED if no indexed row has it.
    width: int  # Head columns, the lump included.
    lumped: int  # The lump stands for columns 1 to this one.
    is_long: bool


class Sparse(NamedTuple):
    """Rows over head columns, or over tail terms."""

    offsets: Array
    columns: Array
    weights: Array

    def matrix(self, width: int) -> Matrix:
        return matrix_of(self.offsets, self.columns.view(np.int32), self.weights, width)


class Parts(NamedTuple):
    """Rows in both parts. For the products they are at unit length."""

    head: Sparse
    tail: Sparse


def lay_out(measure: int, index: Rows, members: Array, terms: int) -> Layout:
    """Choose the head and the lump for these rows."""
    rows, shares = np.zeros(terms, np.int64), np.zeros(terms)
    _tally(measure, index, members, rows, shares)
    head = np.flatnonzero(rows >= max(2, HEAD_SHARE * len(members)))
    head = head[np.argsort(-rows[head])][:MOST_COLUMNS]
    head = head[np.argsort(shares[head] / rows[head])]
    columns = np.where(rows > 0, TAIL, UNUSED).astype(np.int32)
    columns[head] = 1 + np.arange(len(head))
    is_long = bool(rows[head].sum() > LONG_HEAD * len(members))
    lumped = 0 if is_long else int(np.searchsorted(np.cumsum(shares[head]), LUMP_SHARE * len(members)))
    return Layout(columns, 1 + len(head), lumped, is_long)


@kernel
def _tally(measure: int, index: Rows, members: Array, rows: Array, shares: Array) -> None:
    for row in members:
        factor = 1.0 / index.sizes[row]
        for entry in range(index.offsets[row], index.offsets[row + 1]):
            rows[index.terms[entry]] += 1
            shares[index.terms[entry]] += mass(measure, index.weights[entry]) * factor


def split(measure: int, rows: Rows, chosen: Array, layout: Layout) -> Parts:
    """The chosen rows, in that order, in both parts. Each row's head ends with its lump."""
    room = int(np.diff(rows.offsets)[chosen].sum()) + len(chosen)
    # Pages that are never written take no memory.
    head, tail = (
        Sparse(np.zeros(len(chosen) + 1, np.uint32), np.empty(room, np.uint32), np.empty(room)) for _ in range(2)
    )
    _split(measure, rows, chosen, layout, head, tail)
    return Parts(*(Sparse(ends, at[: ends[-1]], weights[: ends[-1]]) for ends, at, weights in (head, tail)))


@kernel
def _split(measure: int, rows: Rows, chosen: Array, layout: Layout, head: Sparse, tail: Sparse) -> None:
    in_head = in_tail = 0
    for i, row in enumerate(chosen):
        factor, lump = 1.0 / np.sqrt(rows.sizes[row]) if measure in PRODUCTS else 1.0, 0.0
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            column, weight = layout.columns[rows.terms[entry]], rows.weights[entry] * factor
            if column == TAIL:
                tail.columns[in_tail], tail.weights[in_tail] = rows.terms[entry], weight
                in_tail += 1
            elif column != UNUSED:
                head.columns[in_head], head.weights[in_head] = column, weight
                in_head += 1
                lump += mass(measure, weight) * (column <= layout.lumped)
        head.columns[in_head], head.weights[in_head] = LUMP, np.sqrt(lump) if measure in PRODUCTS else lump
        in_head += 1
        head.offsets[i + 1], tail.offsets[i + 1] = in_head, in_tail
