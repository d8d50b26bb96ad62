"""An output's pairs against brute force over its own vectors, for a sample of documents."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import sparse


def read_vectors(output: Path) -> tuple[Any, Any]:
    """The ids in order, and a matrix with a row for each."""
    table = pq.read_table(output / "vectors").sort_by("id")
    indices, values = (table[name].combine_chunks() for name in ("indices", "values"))
    parts = (values.flatten(), indices.flatten(), indices.offsets)
    return table["id"].combine_chunks(), sparse.csr_matrix(tuple(part.to_numpy().copy() for part in parts))


def count_exact(output: Path, k: int, threshold: float | None, sample: int = 500) -> tuple[int, int]:
    """How many sampled documents have exactly brute force's neighbours, ranks and scores; and out of how many."""
    ids, matrix = read_vectors(output)
    lengths = np.sqrt(matrix.multiply(matrix) @ np.ones(matrix.shape[1]))
    chosen = np.random.default_rng(0).permutation(len(ids))[:sample]
    pairs = pq.read_table(output / "pairs", filters=pc.field("id").isin(ids.take(chosen))).sort_by("rank")
    exact = 0
    for row in chosen:
        products = matrix @ matrix[row].toarray().ravel()
        others = np.flatnonzero(products)
        scores = np.round(products[others] / (lengths[row] * lengths[others]), 12)
        best = np.flatnonzero((others != row) & (scores >= (threshold or 1e-12)))
        best = best[np.argsort(-scores[best], kind="stable")[:k]]
        listed = pairs.filter(pc.equal(pairs["id"], ids[row])).select(["neighbor_id", "score"]).to_pydict()
        exact += listed == {"neighbor_id": ids.take(others[best]).to_pylist(), "score": scores[best].tolist()}
    return exact, len(chosen)
