"""The indexed rows, cut into tiles that fit the CPU's caches, with weights rounded up to 8 or 16 bits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from tfidf_spark.kernels.arrays import Array, per_entry, runs_within
from tfidf_spark.kernels.search.head import Layout, Sparse, split
from tfidf_spark.kernels.search.scoring import BY_CODE, PRODUCTS, Rows
from tfidf_spark.kernels.search.simd import CHUNK, STRIP

FULL = 65535
"""The largest sum."""
TILE_ROWS = 8192
TILE_ENTRIES = 1 << 22


class Spans(NamedTuple):
    """What the rows of each chunk have in common. One more entry at the end covers the whole tile."""

    least_sizes: Array
    most_sizes: Array
    least_orders: Array


class Tile(NamedTuple):
    """Rows with their head stored dense in whole levels, and their tail as postings with 16-bit weights."""

    members: Array  # The indexed row at each position.
    groups: Array  # Its group. They ascend.
    spans: Spans
    units: float  # Units of a sum in an overlap of 1.
    head: Array  # [strip, column × STRIP]
    steps: Array  # The weight that one level stands for in each head column.
    lumped: int  # The lump stands for head columns 1 to this one.
    mean_lump: float
    tail_scale: float  # Units of a tail weight in a weight of 1.
    starts: Array  # Where each term's postings start.
    positions: Array
    weights: Array


def aligned_zeros(rows: int, columns: int, kind: npt.DTypeLike) -> Array:
    """A matrix that starts on a cache line, so that no vector load straddles two."""
    memory = np.zeros(rows * columns + 64, kind)
    start = -memory.ctypes.data % 64 // memory.itemsize
    return memory[start : start + rows * columns].reshape(rows, columns)


def tiles_of(measure: int, index: Rows, members: Array, layout: Layout) -> Iterator[Tile]:
    """Tile these rows by group, and within it by size: the narrower a tile's sizes, the tighter its bounds."""
    keys = () if BY_CODE[measure].ignores_length else (index.sizes[members],)
    ordered = members[np.lexsort((*keys, index.groups[members]))]
    costs = np.maximum(np.diff(index.offsets)[ordered], TILE_ENTRIES // TILE_ROWS)
    for run in runs_within(costs, TILE_ENTRIES):
        yield _tile(measure, index, ordered[run], layout)


def _tile(measure: int, index: Rows, members: Array, layout: Layout) -> Tile:
    sizes, id_order = index.sizes[members], index.id_order[members]
    head, tail = split(measure, index, members, layout)
    dense, steps = _dense_head(head, layout)
    units = _units(measure, sizes, steps)
    # Two tail weights multiply to 65,536 times the units of a sum.
    tail_scale = float(np.sqrt(units * 65536.0)) if measure in PRODUCTS else units
    rounded_up = (tail.weights * tail_scale).astype(np.uint16) + np.uint16(1)
    postings = tail._replace(weights=rounded_up).matrix(len(layout.columns)).tocsc()
    return Tile(
        members=members,
        groups=index.groups[members],
        spans=Spans(_by_chunk(np.minimum, sizes), _by_chunk(np.maximum, sizes), _by_chunk(np.minimum, id_order)),
        units=units,
        head=dense,
        steps=steps,
        lumped=layout.lumped,
        mean_lump=float(head.weights[head.offsets[1:] - 1].mean()),
        tail_scale=tail_scale,
        starts=postings.indptr.astype(np.uint32),
        positions=postings.indices.astype(np.uint16),
        weights=postings.data,
    )


def _dense_head(head: Sparse, layout: Layout) -> tuple[Array, Array]:
    """The head in strips, and each column's step: its largest weight is at the top level."""
    rows, columns = len(head.offsets) - 1, head.columns.astype(np.intp)
    strips, lanes = np.divmod(np.arange(rows), STRIP)
    kind = np.uint16 if layout.is_long else np.uint8
    if not layout.is_long:  # Even bytes go to the first half of a strip's sums, and odd bytes to the second.
        lanes = 2 * lanes % STRIP + 2 * lanes // STRIP
    top, steps = np.iinfo(kind).max, np.full(layout.width, 1e-200)
    np.maximum.at(steps, columns, head.weights / top)
    dense = aligned_zeros(strips[-1] + 1, layout.width * STRIP, kind)
    places = per_entry(strips * dense.shape[1] + lanes, head.offsets) + columns * STRIP
    dense.reshape(-1)[places] = np.minimum(np.ceil(head.weights / steps[columns]), top)
    return dense, steps


def _units(measure: int, sizes: Array, steps: Array) -> float:
    """As many units as leave the head's sums no way to overflow.

    Rounding up adds at most one step to each weight. That lengthens a unit row by at most the length of the
    steps, or adds their sum to a size. Rounding a factor up adds under one unit more for each column.
    A query uses the lump or the columns that it stands for, never both.
    """
    most = 1.0 + np.linalg.norm(steps) if measure in PRODUCTS else sizes.max() + steps.sum()
    return float((65000 - len(steps)) / most)


def _by_chunk(extreme: np.ufunc, values: Array) -> Array:
    chunks = extreme.reduceat(values, np.arange(0, len(values), CHUNK))
    return np.append(chunks, extreme.reduce(chunks))
