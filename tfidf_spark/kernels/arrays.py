"""Ragged arrays, and their passage between Arrow, NumPy and SciPy with no copy."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

Array: TypeAlias = npt.NDArray[Any]
Matrix: TypeAlias = sparse.csr_array
Item = TypeVar("Item")


def read_only(values: Array) -> Array:
    """Numba compiles once for each kind of array, and Arrow's are read-only."""
    view = values.view()
    view.flags.writeable = False
    return view


def narrowed(counts: Array) -> Array:
    """Whole numbers from 0 in the smallest type that holds them."""
    return counts.astype(np.min_scalar_type(int(counts.max(initial=0))))


def offsets_of(lengths: Array) -> Array:
    """Where each row starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def per_entry(row_values: Array, offsets: Array) -> Array:
    """Each row's value, once for each of the row's entries."""
    return np.repeat(row_values, np.diff(offsets))


def positions_in_rows(offsets: Array) -> Array:
    """0, 1, 2... within each row."""
    return np.asarray(np.arange(offsets[-1]) - per_entry(offsets[:-1], offsets))


def matrix_of(offsets: Array, columns: Array, values: Array, width: int) -> Matrix:
    """A CSR matrix over these very arrays."""
    parts = (values, columns.astype(np.int32, copy=False), offsets.astype(np.int32, copy=False))
    return sparse.csr_array(parts, shape=(len(offsets) - 1, width))


def row_sums(offsets: Array, values: Array) -> Array:
    """Each row's sum, added left to right, as exactness asks; NumPy's own sums go pairwise."""
    return np.asarray(matrix_of(offsets, np.zeros(len(values), np.int32), values, 1) @ np.ones(1))


def as_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column as one array."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # That copies even one chunk.


def unpack(column: pa.Array | pa.ChunkedArray, dtype: npt.DTypeLike) -> tuple[Array, Array]:
    """A binary or string column as offsets and read-only values of this type."""
    array = as_array(column)
    is_large = pa.types.is_large_binary(array.type) or pa.types.is_large_string(array.type)
    _, offset_buffer, data = array.buffers()
    ends = np.frombuffer(offset_buffer, np.int64 if is_large else np.int32, array.offset + len(array) + 1)
    ends = ends[array.offset :].astype(np.int64)
    values = read_only(np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]].view(dtype))
    return (ends - ends[0]) // values.itemsize, values


def pack(offsets: Array, values: Array, kind: pa.DataType | None = None) -> pa.Array:
    """Rows of bytes as a string column."""
    ends = pa.array(offsets.astype(np.int64) * values.itemsize).cast(pa.int32())  # The cast checks for overflow.
    buffers = [None, ends.buffers()[1], pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(kind or pa.binary(), len(offsets) - 1, buffers)


def from_lists(column: pa.Array | pa.ChunkedArray) -> tuple[Array, Array]:
    """A list column as offsets and values. A null list is an empty one."""
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    return offsets_of(lengths), as_array(pc.list_flatten(column)).to_numpy(zero_copy_only=False)


def to_lists(offsets: Array, values: Array | pa.Array) -> pa.Array:
    """Rows as a list column."""
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)


def factorize(values: Array | pa.Array | pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """Each value's number among the distinct values, and those values in order of appearance."""
    array = pa.array(values) if isinstance(values, np.ndarray) else as_array(values)
    encoded = array.dictionary_encode(null_encoding="encode")
    return encoded.indices.to_numpy(), encoded.dictionary


def runs_within(costs: Array, budget: int) -> Iterator[slice]:
    """Cut rows into runs that cost about the budget: at most that and one row more."""
    run_of_row = offsets_of(costs)[:-1] // budget
    cuts = np.flatnonzero(np.diff(run_of_row, prepend=-1, append=-1))
    return (slice(int(start), int(end)) for start, end in pairwise(cuts))


def split_by_bucket(table: pa.Table, buckets: Array) -> Iterator[tuple[int, pa.Table]]:
    """Each bucket that has any of a table's rows, with those rows in their order."""
    counts = np.bincount(buckets)
    found = np.flatnonzero(counts)
    narrow = buckets.astype(np.min_scalar_type(len(counts)))  # NumPy sorts up to 16 bits in linear time.
    ordered = table.take(np.argsort(narrow, kind="stable")) if len(found) > 1 else table
    for bucket, (start, end) in zip(found.tolist(), pairwise(offsets_of(counts[found])), strict=True):
        yield bucket, ordered[start:end]


def in_parts(table: pa.Table, budget: int) -> Iterator[pa.Table]:
    """A table in runs of equally many rows, of at most `budget` bytes on average."""
    step = max(1, math.ceil(len(table) / max(1, math.ceil(table.nbytes / budget))))
    return (table[start : start + step] for start in range(0, len(table), step))


def batched(items: Iterable[Item], size_of: Callable[[Item], int], budget: int) -> Iterator[list[Item]]:
    """Items in runs whose sizes come to about the budget, or more."""
    held: list[Item] = []
    size = 0
    for item in items:
        held.append(item)
        size += size_of(item)
        if size >= budget:
            yield [held.pop(0) for _ in range(len(held))]  # Nothing here keeps the run alive.
            size = 0
    if held:
        yield held


def rebatch(batches: Iterable[pa.RecordBatch | pa.Table], budget: int, row_bytes: int = 0) -> Iterator[pa.Table]:
    """Gather rows into tables of about `budget` bytes or more, where each row counts for `row_bytes` more."""
    tables = map(pa.table, filter(len, batches))
    return map(concatenated, batched(tables, lambda table: table.nbytes + row_bytes * len(table), budget))


def concatenated(tables: Iterable[pa.Table]) -> pa.Table:
    """Tables as one. Those from Spark and those from a kernel may disagree on which fields can be null."""
    return pa.concat_tables(tables, promote_options="default")
