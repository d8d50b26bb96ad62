"""Hashes that are the same in every process, to deal rows out to buckets."""

import numpy as np
import pyarrow as pa

from tfidf_spark.kernels.arrays import Array, as_array, unpack
from tfidf_spark.kernels.jit import kernel

_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


def as_bytes(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Values of any flat type as bytes, which are equal where the values are."""
    array = as_array(values)
    is_binary = pa.types.is_binary(array.type) or pa.types.is_large_binary(array.type)
    return (array if is_binary else array.cast(pa.string())).cast(pa.binary())


def hashes_of(values: pa.Array | pa.ChunkedArray) -> Array:
    """Each value's 64-bit FNV-1a hash. A null has that of no bytes."""
    hashes = np.empty(len(values), np.uint64)
    _hash(*unpack(as_bytes(values).fill_null(b""), np.uint8), hashes)
    return hashes


def buckets_of(values: pa.Array | pa.ChunkedArray, buckets: int) -> Array:
    """A bucket for each value. FNV's low bits depend on few of a value's bits, so its middle ones choose."""
    if buckets == 1:
        return np.zeros(len(values), np.int32)
    return np.asarray((hashes_of(values) * _FNV_PRIME >> np.uint64(24)) % np.uint64(buckets)).astype(np.int32)


@kernel
def _hash(offsets: Array, data: Array, hashes: Array) -> None:
    for row in range(len(hashes)):
        mixed = _FNV_START
        for byte in data[offsets[row] : offsets[row + 1]]:
            mixed = (mixed ^ byte) * _FNV_PRIME
        hashes[row] = mixed


def spark_hashes(numbers: Array) -> Array:
    """What Spark's `hash` gives for 32-bit integers: Murmur3 with the seed 42."""

    def rotated(values: Array, bits: int) -> Array:
        return values << bits | values >> 32 - bits

    mixed = rotated(rotated(numbers.astype(np.uint32) * 0xCC9E2D51, 15) * 0x1B873593 ^ 42, 13) * 5 + 0xE6546B64 ^ 4
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        mixed = (mixed ^ mixed >> shift) * factor
    return np.asarray(mixed).view(np.int32)
