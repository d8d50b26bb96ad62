"""An output's pairs against brute force over its own vectors, for a sample of documents."""

from collections.abc import Iterator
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


def true_neighbors(matrix: Any, k: int, threshold: float | None, sample: int) -> dict[int, tuple[Any, Any]]:
    """For some random rows, their nearest rows by cosine, and the scores."""
    lengths, found = np.sqrt(matrix.multiply(matrix) @ np.ones(matrix.shape[1])), {}
    by_term = matrix.tocsc()
    for row in np.random.default_rng(0).permutation(matrix.shape[0])[:sample].tolist():
        products = by_term[:, matrix[row].indices] @ matrix[row].data
        others = np.flatnonzero(products)
        scores = np.round(products[others] / (lengths[row] * lengths[others]), 12)
        best = np.flatnonzero((others != row) & (scores >= (threshold or 1e-12)))
        best = best[np.argsort(-scores[best], kind="stable")[:k]]
        found[row] = others[best], scores[best]
    return found


def _compared(output: Path, k: int, threshold: float | None) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """For each of 500 random documents, its listed pairs and its true ones."""
    ids, matrix = read_vectors(output)
    truth = true_neighbors(matrix, k, threshold, 500)
    pairs = pq.read_table(output / "pairs", filters=pc.field("id").isin(ids.take(list(truth)))).sort_by("rank")
    for row, (others, scores) in truth.items():
        listed = pairs.filter(pc.equal(pairs["id"], ids[row])).select(["neighbor_id", "score"]).to_pydict()
        yield listed, {"neighbor_id": ids.take(others).to_pylist(), "score": scores.tolist()}


def count_exact(output: Path, k: int, threshold: float | None) -> tuple[int, int]:
    """How many sampled documents have exactly brute force's neighbours, ranks and scores; and out of how many."""
    are_equal = [listed == true for listed, true in _compared(output, k, threshold)]
    return sum(are_equal), len(are_equal)


def sampled_recall(output: Path, k: int, threshold: float | None) -> float:
    """The share of the sampled documents' true neighbours that are listed. One that ties with the last counts."""
    lists = [(listed["score"], true["score"]) for listed, true in _compared(output, k, threshold)]
    return float(
        sum(score >= true[-1] for listed, true in lists for score in listed) / sum(len(true) for _, true in lists)
    )
