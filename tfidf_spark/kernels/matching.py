"""The greedy one-to-one matching of pairs that come best first."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from tfidf_spark.kernels.arrays import Array
from tfidf_spark.kernels.jit import kernel, step


def matched(pairs: Iterable[pa.Table], lefts: int, rights: int) -> Iterator[pa.Table]:
    """The pairs whose ends are both still free at their turn. `left` and `right` number so many documents from 0.

    The pairs only pass through. All that stays in memory is a bit for each document.
    """
    taken = [np.zeros(documents // 8 + 1, np.uint8) for documents in (lefts, rights)]
    for table in pairs:
        is_kept = np.zeros(len(table), np.bool_)
        left, right = (np.array(table[end], np.int64) for end in ("left", "right"))
        _keep_free(left, right, taken[0], taken[1], is_kept)
        yield table.filter(is_kept)


@step
def _has(bits: Array, number: int) -> bool:
    return bool(bits[number >> 3] & (1 << (number & 7)))


@step
def _add(bits: Array, number: int) -> None:
    bits[number >> 3] |= 1 << (number & 7)


@kernel
def _keep_free(left: Array, right: Array, taken_left: Array, taken_right: Array, is_kept: Array) -> None:
    for pair in range(len(left)):
        if not (_has(taken_left, left[pair]) or _has(taken_right, right[pair])):
            _add(taken_left, left[pair])
            _add(taken_right, right[pair])
            is_kept[pair] = True
