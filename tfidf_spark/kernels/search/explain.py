"""Which shared terms make up a pair's score."""

import numpy as np
import pyarrow as pa

from tfidf_spark.kernels.arrays import Array, offsets_of, to_lists
from tfidf_spark.kernels.jit import kernel, signed, step
from tfidf_spark.kernels.search.block import Block, Hits
from tfidf_spark.kernels.search.measures import COSINE, DICE, JACCARD, PRODUCTS, Rows


def shared_terms(block: Block, hits: Hits, indices: Array, most: int) -> pa.Array:
    """For each hit its weightiest shared terms, as (index, contribution). `indices` are the block's own."""
    shorter = np.minimum(np.diff(block.queries.offsets)[hits.queries], np.diff(block.index.offsets)[hits.rows])
    most = min(most, int(shorter.max(initial=1)))
    room = int(np.minimum(shorter, most).sum()) + 1
    counts, entries, parts = np.zeros(len(shorter), np.int64), np.empty(room, np.int64), np.empty(room)
    _explain(block.rule.measure, block.queries, block.index, hits, most, counts, entries, parts)
    offsets = offsets_of(counts)
    columns = [indices[entries[: offsets[-1]]], parts[: offsets[-1]]]
    return to_lists(offsets, pa.StructArray.from_arrays(columns, ["index", "contribution"]))


@step
def _factor(measure: int, size: float, other_size: float, shared: float) -> float:
    """What turns a term's overlap into its part of a similarity, or into what it takes off a distance."""
    if measure == COSINE:
        return float(1.0 / (np.sqrt(size) * np.sqrt(other_size)))
    if measure == JACCARD:
        return 1.0 / (size + other_size - shared)
    return 2.0 / (size + other_size) if measure == DICE else 2.0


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


@kernel
def _explain(
    measure: int, queries: Rows, index: Rows, hits: Hits, most: int, counts: Array, entries: Array, parts: Array
) -> None:
    first = 0
    for hit in range(len(counts)):
        query, row, shared = hits.queries[hit], hits.rows[hit], 0.0
        at, other = signed(queries.offsets[query]), signed(index.offsets[row])
        while at < queries.offsets[query + 1] and other < index.offsets[row + 1]:
            term, other_term = queries.terms[at], index.terms[other]
            if term == other_term:
                a, b = queries.weights[at], index.weights[other]
                part = a * b if measure in PRODUCTS else min(a, b)
                counts[hit] = _insert(entries[first:], parts[first:], counts[hit], most, other, part)
                shared += part
            at, other = at + (term <= other_term), other + (other_term <= term)
        factor = _factor(measure, queries.sizes[query], index.sizes[row], shared)
        for place in range(first, first + counts[hit]):
            parts[place] *= factor
        first += counts[hit]
