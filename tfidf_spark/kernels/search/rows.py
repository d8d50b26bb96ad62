"""From Arrow tables of vectors to the arrays that kernels read."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfidf_spark.kernels.arrays import Array, from_lists, offsets_of, positions_in_rows, read_only
from tfidf_spark.kernels.jit import kernel
from tfidf_spark.kernels.search.scoring import BY_CODE, Rows, mass
from tfidf_spark.kernels.search.simd import bit_count

SMALL_VOCABULARY = 1 << 18


class Hits(NamedTuple):
    """Pairs, in the order of their queries."""

    queries: Array
    rows: Array
    signed_scores: Array


def rows_of(measure: int, table: pa.Table) -> Rows:
    """A table's vectors, all in one group and in the order of their ids."""
    offsets, terms = from_lists(table["indices"])
    weights = np.ones(len(terms)) if BY_CODE[measure].is_binary else from_lists(table["values"])[1]
    rows = Rows(
        offsets=offsets.astype(np.uint32),
        terms=read_only(terms.astype(np.int32, copy=False).view(np.uint32)),
        weights=read_only(weights.astype(np.float64, copy=False)),
        sizes=np.zeros(len(table)),
        groups=np.zeros(len(table), np.int32),
        labels=np.zeros(len(table), np.int32),
        times=np.zeros(len(table), np.int32),
        id_order=np.arange(len(table), dtype=np.int32),
    )
    _add_sizes(measure, rows)
    return rows


@kernel
def _add_sizes(measure: int, rows: Rows) -> None:
    for row in range(len(rows.sizes)):
        size = 0.0
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            size += mass(measure, rows.weights[entry])
        rows.sizes[row] = size


def taken(rows: Rows, chosen: Array) -> Rows:
    """Just the chosen rows."""
    lengths = np.diff(rows.offsets)[chosen]
    offsets = offsets_of(lengths)
    entries = np.repeat(rows.offsets[chosen], lengths) + positions_in_rows(offsets)
    terms, weights = read_only(rows.terms[entries]), read_only(rows.weights[entries])
    return Rows(offsets.astype(np.uint32), terms, weights, *(values[chosen] for values in rows[3:]))


def row_counts(terms: Array, width: int) -> Array:
    """How many rows each term has. `np.bincount` would first copy the terms to 64 bits."""
    counts = np.zeros(width, np.int32)
    _count(read_only(terms.view(np.uint32)), counts)
    return counts


@kernel
def _count(terms: Array, counts: Array) -> None:
    for term in terms:
        counts[term] += 1


def without_gaps(left: Rows, right: Rows) -> tuple[Rows, Rows, int]:
    """Renumber terms in order if the vocabulary is far larger than these rows, to keep tables by term small.

    The third value is the length that such a table needs.
    """
    width = int(max(left.terms.max(initial=0), right.terms.max(initial=0))) + 1
    if width <= max(SMALL_VOCABULARY, (len(left.terms) + len(right.terms)) // 2):
        return left, right, width
    words = np.zeros((width // 64 + 1, 2), np.int64)
    sides = left.terms, right.terms[: 0 if right.terms is left.terms else None]
    numbers = np.empty_like(sides[0]), np.empty_like(sides[1])
    width = _renumber(sides, words, numbers)
    of_left, of_right = map(read_only, (numbers[0], numbers[right.terms is not left.terms]))
    return left._replace(terms=of_left), right._replace(terms=of_right), width


@kernel
def _renumber(sides: tuple[Array, Array], words: Array, numbers: tuple[Array, Array]) -> int:
    """Each word has a bit for each of 64 terms, and the number of terms in use before it."""
    for terms in sides:
        for term in terms:
            words[term >> 6, 0] |= 1 << (term & 63)
    used = 0
    for word in range(len(words)):
        words[word, 1] = used
        used += bit_count(words[word, 0])
    for side in range(2):
        for at, term in enumerate(sides[side]):
            numbers[side][at] = words[term >> 6, 1] + bit_count(words[term >> 6, 0] & ~(-1 << (term & 63)))
    return used
