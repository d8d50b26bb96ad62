"""Rank pairs within the list of each document."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfidf_spark.kernels.arrays import number, offsets_of, positions_in_rows, whole


def best_hits(hits: pa.Table, k: int, has_repeats: bool = False) -> pa.Table:
    """The k best hits of each `query` by `merit` and then `neighbor_id`, in order and with their `rank`."""
    order = pc.sort_indices(hits, [("query", "ascending"), ("merit", "descending"), ("neighbor_id", "ascending")])
    if has_repeats and len(order):  # The repeats of a hit tie, so they now stand together.
        keys = [whole(hits[name]).take(order) for name in ("query", "neighbor_id")]
        order = order.filter(np.append(True, pc.or_(*(pc.not_equal(key[1:], key[:-1]) for key in keys))))
    ranks = positions_in_rows(offsets_of(np.unique(hits["query"].to_numpy()[order], return_counts=True)[1])) + 1
    return hits.take(order.filter(ranks <= k)).append_column("rank", pa.array(ranks[ranks <= k], pa.int32()))


def merged_lists(pairs: pa.Table, sign: float, k: int) -> pa.Table:
    """Of id, neighbor_id and score, with repeats, each id's k best. A score times `sign` is its merit."""
    hits = pairs.append_column("query", [number(pairs["id"])[0]])
    hits = hits.append_column("merit", pc.multiply(pairs["score"], sign))
    return best_hits(hits, k, has_repeats=True).select(["id", "neighbor_id", "rank", "score"])
