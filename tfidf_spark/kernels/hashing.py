"""Hashes that are the same in every process: to deal rows out to buckets, and to stand for terms."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfidf_spark.kernels.arrays import Array, as_array, factorize, read_only, unpack
from tfidf_spark.kernels.jit import kernel, signed, step
from tfidf_spark.kernels.search.simd import prefetch

_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_AHEAD = 16  # So many slots of a hash table are on their way from memory at once.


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
    """A bucket for each value."""
    if buckets == 1:
        return np.zeros(len(values), np.int32)
    is_integer = pa.types.is_integer(values.type)
    return buckets_of_integers(as_array(values).fill_null(0).to_numpy() if is_integer else hashes_of(values), buckets)


def buckets_of_integers(numbers: Array, buckets: int) -> Array:
    hashes = mixed(numbers)
    hashes >>= 32
    hashes *= buckets
    hashes >>= 32
    return hashes.astype(np.int32)


def mixed(numbers: Array) -> Array:
    """`mix` for each of these numbers."""
    hashes = numbers.astype(np.uint64)
    _mix_all(hashes)
    return hashes


@step
def mix(number: np.uint64) -> np.uint64:
    """SplitMix64's last step: a one-to-one map of 64-bit numbers under which each bit depends on all the others."""
    number = (number ^ number >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    number = (number ^ number >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return number ^ number >> np.uint64(31)


@kernel
def _mix_all(numbers: Array) -> None:
    for at in range(len(numbers)):
        numbers[at] = mix(numbers[at])


def factorize_integers(integers: Array) -> tuple[Array, Array]:
    """As `factorize`, but with the place where each distinct number first stands.

    Arrow waits for memory at each slot of a large hash table. This fetches ahead, and is several times as fast.
    """
    slots = np.zeros(1 << (2 * len(integers)).bit_length(), np.int32)
    numbers, firsts = np.empty((2, len(integers)), np.int32)
    return numbers, firsts[: _number_distinct(read_only(integers.view(np.uint64)), slots, numbers, firsts)]


def factorize_texts(texts: pa.Array | pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """As `factorize`, where many texts are distinct. They go by their hashes, unless two of them share one."""
    texts = as_array(texts)
    numbers, firsts = factorize_integers(hashes_of(texts))
    distinct = texts.take(firsts)
    is_right = pc.all(pc.equal(texts, distinct.take(numbers)), skip_nulls=False).as_py()
    return (numbers, distinct) if is_right else factorize(texts)


@kernel
def _number_distinct(integers: Array, slots: Array, numbers: Array, firsts: Array) -> int:
    """A slot holds one more than the place of the integer that took it, or 0."""
    count, mask = 0, len(slots) - 1
    for at, own in enumerate(integers):
        prefetch(slots, signed(mix(integers[min(at + _AHEAD, len(integers) - 1)])) & mask)
        slot = signed(mix(own)) & mask
        while slots[slot] and integers[slots[slot] - 1] != own:
            slot = (slot + 1) & mask
        if slots[slot]:
            numbers[at] = numbers[slots[slot] - 1]
        else:
            slots[slot], numbers[at], firsts[count] = at + 1, count, at
            count += 1
    return count


@kernel
def _hash(offsets: Array, data: Array, hashes: Array) -> None:
    for row in range(len(hashes)):
        state = _FNV_START
        for byte in data[offsets[row] : offsets[row + 1]]:
            state = (state ^ byte) * _FNV_PRIME
        hashes[row] = state


def spark_hashes(numbers: Array) -> Array:
    """What Spark's `hash` gives for 32-bit integers: Murmur3 with the seed 42."""

    def rotated(values: Array, bits: int) -> Array:
        return values << bits | values >> 32 - bits

    state = rotated(rotated(numbers.astype(np.uint32) * 0xCC9E2D51, 15) * 0x1B873593 ^ 42, 13) * 5 + 0xE6546B64 ^ 4
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> shift) * factor
    return np.asarray(state).view(np.int32)
