"""Exact scores for pairs that are given, and so need no search."""

import numpy as np
import pyarrow as pa

from tfidf_spark.kernels.arrays import Array, from_lists
from tfidf_spark.kernels.jit import kernel
from tfidf_spark.kernels.search.explain import shared_terms
from tfidf_spark.kernels.search.neighbors import Search
from tfidf_spark.kernels.search.rows import Hits, rows_of, without_gaps
from tfidf_spark.kernels.search.scoring import DISTANCES, Rows, overlap, rounded, signed_score_of, spread


def score_pairs(search: Search, left: pa.Table, right: pa.Table) -> pa.Table:
    """The `score`, and perhaps `shared_terms`, of each row of `left` with the same row of `right`.

    Both have the lists `indices` and `values`. An empty vector has a similarity of 0 with any other. The threshold
    plays no part.
    """
    assert len(left) == len(right), "The two sides must be aligned."
    queries, index, width = without_gaps(rows_of(search.code, left), rows_of(search.code, right))
    numbers = np.arange(len(left), dtype=np.int32)
    hits = Hits(numbers, numbers.astype(np.int64), np.zeros(len(left)))
    _score(search.code, queries, index, np.zeros(width), hits.signed_scores)
    columns = {"score": np.abs(hits.signed_scores)}
    if search.explain:
        indices = from_lists(right["indices"])[1]
        columns["shared_terms"] = shared_terms(search.code, queries, index, width, hits, indices, search.explain)
    return pa.table(columns)


@kernel
def _score(measure: int, left: Rows, right: Rows, dense: Array, signed_scores: Array) -> None:
    for row in range(len(signed_scores)):
        spread(left, row, dense, 1.0)
        shared = overlap(measure, dense, right, row)
        spread(left, row, dense, 0.0)
        if shared > 0.0 or measure in DISTANCES:
            signed_scores[row] = rounded(signed_score_of(measure, shared, left, row, right, row))
