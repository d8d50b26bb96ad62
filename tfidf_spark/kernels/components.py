"""Connected components of the links that one task holds."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tfidf_spark.kernels.arrays import factorize


def stars(pieces: Iterable[pa.Table], budget: int) -> list[pa.Table]:
    """Links (`id`, `neighbor_id`) with the same components: each id once, to the smallest in its component.

    Links are reduced as they come, so memory follows the number of ids and not that of the links.
    """
    held: list[pa.Table] = []
    for piece in pieces:
        held.append(piece.select(["id", "neighbor_id"]))
        if sum(map(len, held[1:])) > max(budget, len(held[0])):
            held = [_reduced(held)]
    return [_reduced(held)] if any(map(len, held)) else []


def _reduced(pieces: list[pa.Table]) -> pa.Table:
    ends = [chunk for name in ("id", "neighbor_id") for piece in pieces for chunk in piece[name].chunks]
    numbers, ids = factorize(pa.chunked_array(ends))
    left, right = numbers.reshape(2, -1)
    graph = sparse.coo_array((np.ones(len(left), np.bool_), (left, right)), shape=(len(ids), len(ids)))
    labels, by_id = connected_components(graph, directed=False)[1], pc.sort_indices(ids).to_numpy()
    centers = by_id[np.unique(labels[by_id], return_index=True)[1]]
    return pa.table({"id": ids, "neighbor_id": ids.take(centers[labels])})
