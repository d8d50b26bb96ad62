"""Some thousand indexed rows as a *tile* that fits the CPU's caches, with weights rounded up to 8 or 16 bits.

A tile's frequent terms, its *head*, are stored dense, and the others, its *tail*, as postings.

The lightest head terms ("the", "of") are half of all the work and barely move a score, so one more column,
the *lump*, can stand in for all of them. It holds a row's length over those terms: by Cauchy-Schwarz the
product of two lengths is at least the sum of the products, and the minimum of two sums is at least the sum
of the minima.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from tfidf_spark.kernels.arrays import Array
from tfidf_spark.kernels.jit import kernel, signed, step
from tfidf_spark.kernels.search.scoring import PRODUCTS, Rows, fetch_row, mass
from tfidf_spark.kernels.search.simd import CHUNK, STRIP, prefetch

FULL = 65535
"""The largest sum."""
HEAD_SHARE = 0.021
"""From this share of the rows on, adding a term to all rows at once beats walking its postings."""
MOST_COLUMNS = 4096
LUMP_SHARE = 0.022
"""The lump's part of an average row. More loosens the bound by more than it saves."""
LONG_HEAD = 160
"""Rows with more head terms than this are long. They are slow to score and their scores lie close together,
so they get the tightest bound: no lump, and 16 bits for a weight where others have 8."""
CACHED_TERMS = 1 << 18
"""A table by term with no more entries is in the cache without being fetched."""

LUMP = 0


class Head(NamedTuple):
    """The dense part of a tile. For the products, rows are at unit length here and in the tail."""

    levels: Array  # This is indexed by [strip, column × STRIP].
    steps: Array  # In each column, one level stands for this weight.
    is_lumped: Array  # The lump stands for the columns marked here.
    lumps: Array  # This has each row's weight in the lump.


class Tail(NamedTuple):
    """The sparse part of a tile."""

    scale: float  # A weight of 1 makes so many units of a tail weight.
    postings: Array  # Each is [position, weight].


class Tile(NamedTuple):
    """Indexed rows, each at a *position*."""

    members: Array  # This has the indexed row at each position.
    groups: Array  # Their groups ascend.
    filters: Array  # The labels and the times make two rows of whole chunks.
    # For each chunk, and at the end for the whole tile: the least size, the greatest, and the least place by id.
    spans: Array
    units: float  # An overlap of 1 makes so many units of a sum.
    # For each term, where its postings start and end. A head term has its column and 0, and an absent one two zeros.
    places: Array
    head: Head
    tail: Tail


def aligned_zeros(rows: int, columns: int, kind: npt.DTypeLike) -> Array:
    """A matrix that starts on a cache line, so that no vector load straddles two."""
    memory = np.zeros(rows * columns + 64, kind)
    start = -memory.ctypes.data % 64 // memory.itemsize
    return memory[start : start + rows * columns].reshape(rows, columns)


@contextmanager
def tile_of(measure: int, index: Rows, members: Array, places: Array) -> Iterator[Tile]:
    """These rows as a tile. It borrows `places`, which is all zero, so that it costs nothing for absent terms."""
    terms = np.empty(int((index.offsets[members + 1] - index.offsets[members]).sum()) + 1, np.int64)
    terms = terms[: _count_rows(index, members, places, terms)]
    df = places[terms, 1]
    frequent = np.flatnonzero(df >= max(2, HEAD_SHARE * len(members)))
    frequent = frequent[np.argsort(-df[frequent].astype(np.int64))][:MOST_COLUMNS]
    head_df, df[frequent] = df[frequent], 0
    ends = np.cumsum(df, dtype=np.uint32)
    places[terms] = (ends - df)[:, None]  # Filling a term's postings moves its end.
    places[terms[frequent], 0], places[terms[frequent], 1] = 1 + np.arange(len(frequent)), 0

    sizes, head = index.sizes[members], _empty_head(measure, index, members, places, head_df)
    units = _units(measure, sizes, head.steps)
    # Two tail weights multiply to 65,536 times the units of a sum.
    tail = Tail(float(np.sqrt(units * 65536.0)) if measure in PRODUCTS else units, np.empty((ends[-1], 2), np.uint16))
    _fill(measure, index, members, places, head, tail)
    filters = np.zeros((2, len(head.levels) * STRIP), np.int32)
    filters[:, : len(members)] = index.labels[members], index.times[members]
    extremes = ((np.minimum, sizes), (np.maximum, sizes), (np.minimum, index.id_order[members]))
    spans = np.column_stack([_by_chunk(*each) for each in extremes])
    yield Tile(members, index.groups[members], filters, spans, units, places, head, tail)
    places[terms] = 0


def _empty_head(measure: int, index: Rows, members: Array, places: Array, df: Array) -> Head:
    """Each column's largest weight is at the top level. The lump's step is an upper bound until it is filled."""
    largest, shares = np.full(1 + len(df), 1e-190), np.zeros(1 + len(df))
    _measure_columns(measure, index, members, places, largest, shares)
    largest[LUMP] = 1.0 if measure in PRODUCTS else index.sizes[members].max()
    is_long = df.sum() > LONG_HEAD * len(members)
    lightest = 1 + np.argsort(shares[1:] / df)
    is_lumped = np.zeros(len(shares), np.bool_)
    is_lumped[lightest] = np.cumsum(shares[lightest]) < LUMP_SHARE * len(members) * (not is_long)
    kind = np.uint16 if is_long else np.uint8
    levels = aligned_zeros(-(-len(members) // STRIP), len(shares) * STRIP, kind)
    return Head(levels, largest / np.iinfo(kind).max, is_lumped, np.zeros(len(members)))


@step
def unit_factor(measure: int, size: float) -> float:
    """What brings a row of this size to the scale of a tile."""
    return float(1.0 / np.sqrt(size)) if measure in PRODUCTS else 1.0


@step
def fetch_terms(rows: Rows, chosen: Array, at: int, places: Array) -> None:
    """Start to fetch the rows that are chosen after this one, and the places of the next one's terms."""
    fetch_row(rows, chosen[min(at + 3, len(chosen) - 1)])
    if len(places) > CACHED_TERMS:
        row = chosen[min(at + 1, len(chosen) - 1)]
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            prefetch(places, 2 * signed(rows.terms[entry]))


@kernel
def _count_rows(index: Rows, members: Array, places: Array, terms: Array) -> int:
    """Count each term's rows in `places`, list the terms, and return their number."""
    count = 0
    for at, row in enumerate(members):
        fetch_terms(index, members, at, places)
        for entry in range(index.offsets[row], index.offsets[row + 1]):
            terms[count] = term = index.terms[entry]
            count += places[term, 1] == 0
            places[term, 1] += 1
    return count


@kernel
def _measure_columns(measure: int, index: Rows, members: Array, places: Array, largest: Array, shares: Array) -> None:
    for at, row in enumerate(members):
        fetch_terms(index, members, at, places)
        factor, share = unit_factor(measure, index.sizes[row]), 1.0 / index.sizes[row]
        for entry in range(index.offsets[row], index.offsets[row + 1]):
            column, weight = places[index.terms[entry], 0], index.weights[entry]
            if column > places[index.terms[entry], 1]:
                largest[column] = max(largest[column], weight * factor)
                shares[column] += mass(measure, weight) * share


@step
def _set_level(head: Head, position: int, column: int, weight: float) -> None:
    top, lane = np.iinfo(head.levels.dtype).max, position % STRIP
    if top == 255:  # Even bytes go to the first half of a strip's sums, and odd bytes to the second.
        lane = 2 * lane % STRIP + 2 * lane // STRIP
    head.levels[position // STRIP, column * STRIP + lane] = min(np.ceil(weight / head.steps[column]), top)


@kernel
def _fill(measure: int, index: Rows, members: Array, places: Array, head: Head, tail: Tail) -> None:
    largest_lump = 1e-190
    for position, row in enumerate(members):
        fetch_terms(index, members, position, places)
        factor, lump = unit_factor(measure, index.sizes[row]), 0.0
        for entry in range(index.offsets[row], index.offsets[row + 1]):
            term, weight = index.terms[entry], index.weights[entry] * factor
            column, end = places[term, 0], places[term, 1]
            if column > end:
                _set_level(head, position, signed(column), weight)
                lump += mass(measure, weight) * head.is_lumped[column]
            else:
                tail.postings[end, 0], tail.postings[end, 1] = position, int(weight * tail.scale) + 1
                places[term, 1] += 1
        head.lumps[position] = np.sqrt(lump) if measure in PRODUCTS else lump
        largest_lump = max(largest_lump, head.lumps[position])
    head.steps[LUMP] = largest_lump / np.iinfo(head.levels.dtype).max
    for position, lump in enumerate(head.lumps):
        _set_level(head, position, signed(LUMP), lump)


def _units(measure: int, sizes: Array, steps: Array) -> float:
    """As many units as leave the head's sums no way to overflow.

    Rounding up adds at most one step to each weight, and the byte beside it one more (see `simd.py`). That lengthens
    a unit row by at most twice the length of the steps, or adds twice their sum to a size. Rounding a factor and a
    product up adds under two units more for each column. A query uses the lump or its columns, never both.
    """
    most = 1.0 + 2 * np.linalg.norm(steps) if measure in PRODUCTS else sizes.max() + 2 * steps.sum()
    return float((65000 - 2 * len(steps)) / most)


def _by_chunk(extreme: np.ufunc, values: Array) -> Array:
    chunks = extreme.reduceat(values, np.arange(0, len(values), CHUNK))
    return np.append(chunks, extreme.reduce(chunks))
