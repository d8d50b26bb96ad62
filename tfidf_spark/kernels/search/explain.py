"""Which shared terms make up a pair's score."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfidf_spark.kernels.arrays import Array, offsets_of, to_lists
from tfidf_spark.kernels.jit import kernel, step
from tfidf_spark.kernels.search.rows import Hits
from tfidf_spark.kernels.search.scoring import AHEAD, PRODUCTS, Rows, compiled, fetch_row, spread

_contribution = compiled("contribution")


class Found(NamedTuple):
    """The shared terms of all hits, one list after another."""

    counts: Array
    entries: Array  # Each term's place among the segment's entries.
    parts: Array


def shared_terms(
    measure: int, queries: Rows, index: Rows, width: int, hits: Hits, indices: Array, most: int
) -> pa.Array:
    """For each hit its weightiest shared terms, as (index, contribution). `indices` are the index's own terms."""
    shorter = np.minimum(np.diff(queries.offsets)[hits.queries], np.diff(index.offsets)[hits.rows])
    most = min(most, int(shorter.max(initial=1)))
    room = int(np.minimum(shorter, most).sum()) + 1
    found = Found(np.zeros(len(shorter), np.int64), np.empty(room, np.int64), np.empty(room))
    _explain(measure, queries, index, hits, most, np.zeros(width), found)
    offsets = offsets_of(found.counts)
    columns = [indices[found.entries[: offsets[-1]]], found.parts[: offsets[-1]]]
    return to_lists(offsets, pa.StructArray.from_arrays(columns, ["index", "contribution"]))


@step
def _insert(entries: Array, parts: Array, count: int, most: int, entry: int, part: float) -> int:
    """Keep a list in descending order, the earlier term first among equals. Return its new length."""
    at = count
    while at > 0 and parts[at - 1] < part:
        if at < most:
            entries[at], parts[at] = entries[at - 1], parts[at - 1]
        at -= 1
    if at < most:
        entries[at], parts[at] = entry, part
    return min(count + 1, most)


@step
def _list_shared(
    measure: int, dense: Array, index: Rows, row: int, most: int, entries: Array, parts: Array
) -> tuple[int, float]:
    """List a row's weightiest overlaps with a spread query. Return how many there are, and the sum of all."""
    count, shared, least = 0, 0.0, 0.0
    for entry in range(index.offsets[row], index.offsets[row + 1]):
        a, b = dense[index.terms[entry]], index.weights[entry]
        part = a * b if measure in PRODUCTS else min(a, b)
        shared += part
        if part > least:  # So a term that is not shared never enters.
            count = _insert(entries, parts, count, most, entry, part)
            least = parts[most - 1] if count == most else 0.0
    return count, shared


@kernel
def _explain(measure: int, queries: Rows, index: Rows, hits: Hits, most: int, dense: Array, found: Found) -> None:
    first = 0
    for hit in range(len(hits.rows)):
        query, row = hits.queries[hit], hits.rows[hit]
        fetch_row(index, hits.rows[min(hit + AHEAD, len(hits.rows) - 1)])
        if hit == 0 or hits.queries[hit - 1] != query:
            spread(queries, hits.queries[max(hit - 1, 0)], dense, 0.0)
            spread(queries, query, dense, 1.0)
        count, shared = _list_shared(measure, dense, index, row, most, found.entries[first:], found.parts[first:])
        factor = _contribution(measure, (shared, queries.sizes[query], index.sizes[row]))
        for place in range(first, first + count):
            found.parts[place] *= factor
        found.counts[hit] = count
        first += count
