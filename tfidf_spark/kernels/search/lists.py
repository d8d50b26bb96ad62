"""Pairs as a list for each query, which names its id just once, and the best pairs of several such lists."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfidf_spark.kernels.arrays import Array, as_array, factorize, offsets_of, per_entry, positions_in_rows, to_lists


def as_lists(pairs: pa.Table, last_rank: int, sign: int) -> pa.Table:
    """id, floor, hits: a row for each run of pairs of one id. A full list's last signed score is a `floor` for it."""
    ids = as_array(pairs["id"])
    starts = np.flatnonzero(np.append(True, pc.not_equal(ids[1:], ids[:-1])))
    is_last = pairs["rank"].to_numpy() == last_rank if "rank" in pairs.column_names else False
    floors = np.maximum.reduceat(np.where(is_last, sign * pairs["score"].to_numpy(), -np.inf), starts)
    hits = as_array(pairs.select([name for name in pairs.column_names[1:] if name != "rank"]).to_struct_array())
    return pa.table({"id": ids.take(starts), "floor": floors, "hits": to_lists(np.append(starts, len(ids)), hits)})


def best_of_lists(lists: pa.Table, last_rank: int, sign: int) -> pa.Table:
    """id, neighbor_id, rank and the hits' other columns: each id's best hits, once each."""
    queries, ids = factorize(lists["id"])
    floors = np.full(len(ids), -np.inf)
    np.maximum.at(floors, queries, lists["floor"].to_numpy())
    queries = per_entry(queries, offsets_of(pc.list_value_length(lists["hits"]).to_numpy()))
    hits = pa.Table.from_struct_array(pc.list_flatten(lists["hits"]))
    may_win = sign * hits["score"].to_numpy() >= floors[queries]
    queries, hits = queries[may_win], hits.filter(may_win).combine_chunks()
    rows, ranks = _best_rows(queries, hits["neighbor_id"], sign * hits["score"].to_numpy(), last_rank)
    return hits.take(rows).add_column(0, "id", ids.take(queries[rows])).add_column(2, "rank", [ranks])


def _best_rows(queries: Array, neighbor_ids: pa.ChunkedArray, signed_scores: Array, k: int) -> tuple[Array, Array]:
    """Ids are numbered first, as sorting by numbers is far quicker than by texts."""
    neighbors, distinct = factorize(neighbor_ids)
    by_pair = queries.astype(np.int64) * len(distinct) + (pc.rank(distinct).to_numpy().astype(np.int64) - 1)[neighbors]
    rows = np.argsort(by_pair)
    rows = rows[np.diff(by_pair[rows], prepend=-1) > 0]
    # The sort is stable, so pairs that tie stay in the order of their neighbours' ids.
    keys = pa.table({"query": queries[rows], "score": signed_scores[rows]})
    rows = rows[pc.sort_indices(keys, [("query", "ascending"), ("score", "descending")])]
    ranks = positions_in_rows(offsets_of(np.bincount(queries[rows]))).astype(np.int32) + 1
    return rows[ranks <= k], ranks[ranks <= k]
