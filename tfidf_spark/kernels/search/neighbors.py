"""One task's search: hold some queries, let the indexed rows stream past in segments, and keep the best.

Both sides are Arrow tables of `id`, the lists `indices` and `values`, and perhaps the columns of `filters.py`.
No vector is empty. A segment that is the queries' own table is searched faster. Queries may have a `floor` of their
own. Results have `id`, `neighbor_id` and `score`.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfidf_spark.kernels.arrays import Array, positions_in_rows
from tfidf_spark.kernels.measures import MEASURES
from tfidf_spark.kernels.search.best import start_best
from tfidf_spark.kernels.search.explain import shared_terms
from tfidf_spark.kernels.search.filters import undirected, with_filters
from tfidf_spark.kernels.search.postings import allowance_for
from tfidf_spark.kernels.search.rows import Hits, rows_of
from tfidf_spark.kernels.search.scoring import TICKS, Rows
from tfidf_spark.kernels.search.segment import Segment

_HITS_SORTED_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Search:
    """Which pairs are wanted."""

    measure: str = "cosine"
    threshold: float | None = None  # This is the least similarity, or the greatest distance.
    excludes_self: bool = True  # If so, equal ids on the two sides are one document.
    explain: int = 0

    @property
    def code(self) -> int:
        """The measure, as kernels know it."""
        return list(MEASURES).index(self.measure)

    @property
    def allowance(self) -> float:
        """What either row of a wanted pair may lose at most (see `postings.py`), whatever the other row is."""
        measure = MEASURES[self.measure]
        if self.threshold is None or not measure.counts_both_losses or measure.highest > 1:
            return math.inf
        least = measure.sign * self.threshold - 1 / TICKS
        return allowance_for(self.code, least) if measure.is_distance or least > 0 else math.inf

    def floors(self, queries: pa.Table) -> Array:
        """The least signed score that counts for each query."""
        sign = MEASURES[self.measure].sign
        if sign > 0:
            floor = max(self.threshold or 0.0, 1 / TICKS)
        else:
            floor = -math.inf if self.threshold is None else -self.threshold
        if "floor" not in queries.column_names:
            return np.full(len(queries), floor)
        return np.asarray(np.fmax(queries["floor"].to_numpy() * sign, floor))  # A null is NaN.


def nearest(search: Search, queries: pa.Table, segments: Iterable[pa.Table], k: int) -> Iterator[pa.Table]:
    """Each query's k best rows, with their `rank`."""
    wanted = k + search.excludes_self  # A document may find itself; that hit is then dropped.
    best = start_best(search.floors(queries), wanted)
    found: list[pa.Table] = []  # Each in the order of the queries.
    asking, segments_seen = rows_of(search.code, queries), 0
    for table in segments:
        segments_seen += 1
        segment, indices = _segment(search, asking, queries, table, wanted)
        hits = segment.improve(best)
        for at, earlier in enumerate(found):
            found[at] = earlier.filter(
                earlier["signed_score"].to_numpy() >= best.thresholds[earlier["query"].to_numpy()]
            )
        found.append(_named(search, segment, hits, queries, table, indices))
        del segment, indices, table, hits  # Free this segment before the next one arrives.
        pa.default_memory_pool().release_unused()
        if sum(map(len, found)) > 1.25 * best.signed_scores.size:  # Only ids can settle ties across segments.
            found = [pa.concat_tables(_best_hits(part, wanted).drop_columns("rank") for part in _by_query(found))]
    for part in _by_query(found):
        yield _finished(queries, _best_hits(part, k, is_sorted=segments_seen == 1))


def reaching(
    search: Search, queries: pa.Table, segments: Iterable[pa.Table], capacity: int, max_duplicates: int | None = None
) -> Iterator[pa.Table]:
    """Every pair that reaches the threshold, or with `max_duplicates` enough of them to connect the same rows.

    Then, of each set of twins that a query takes, only so many of the first need be found, and the first with
    another label than theirs. That takes each pair to be searched from both ends, so `before` loses its direction.
    """
    orders = ["ascending"]
    if max_duplicates and "before" in queries.column_names:
        if "across" in queries.column_names:
            orders.append("descending")
        else:
            queries, segments = undirected(queries), filter(len, map(undirected, segments))
    asking = rows_of(search.code, queries)
    for table in segments if len(queries) else ():
        for order in orders:
            segment, indices = _segment(search, asking, queries, table, max_duplicates or len(table), order)
            if len(orders) > 1:  # With two filters, only a twin that agrees on both can stand in for another.
                segment.find_twins_of_every_kind()
            for hits in segment.reaching(search.floors(queries), capacity):
                yield _finished(queries, _named(search, segment, hits, queries, table, indices))


def _segment(
    search: Search, asking: Rows, queries: pa.Table, table: pa.Table, max_duplicates: int, order: str = "ascending"
) -> tuple[Segment, Array]:
    by_id = pc.sort_indices(table["id"]).to_numpy().astype(np.int64)
    id_order = np.empty(len(by_id), np.int32)
    id_order[by_id] = np.arange(len(by_id))
    index = (asking if table is queries else rows_of(search.code, table))._replace(id_order=id_order)
    sides = with_filters(asking, index, queries, table, order)
    return Segment(search.code, *sides, by_id, max_duplicates, search.allowance), index.terms.view(np.int32)


def _named(
    search: Search, segment: Segment, hits: Hits, queries: pa.Table, table: pa.Table, indices: Array
) -> pa.Table:
    """The wanted hits, with all that is needed from their segment."""
    hits = _without_self(hits, queries, table) if search.excludes_self else hits
    columns = {"query": hits.queries, "neighbor_id": table["id"].take(hits.rows), "signed_score": hits.signed_scores}
    if search.explain:
        columns["shared_terms"] = shared_terms(
            search.code, segment.queries, segment.index, segment.width, hits, indices, search.explain
        )
    return pa.table(columns)


def _without_self(hits: Hits, queries: pa.Table, table: pa.Table) -> Hits:
    if table is queries:
        is_other = hits.queries != hits.rows
    else:
        is_other = pc.not_equal(queries["id"].take(hits.queries), table["id"].take(hits.rows)).to_numpy()
    return Hits(*(values[is_other] for values in hits))


def _best_hits(hits: pa.Table, k: int, is_sorted: bool = False) -> pa.Table:
    """The k best hits of each `query` by `signed_score` and then `neighbor_id`, in order and with their `rank`."""
    if not is_sorted:
        hits = hits.sort_by([("query", "ascending"), ("signed_score", "descending"), ("neighbor_id", "ascending")])
    ranks = positions_in_rows(np.flatnonzero(np.diff(hits["query"].to_numpy(), prepend=-1, append=-2))) + 1
    hits = hits.append_column("rank", pa.array(ranks, pa.int32()))
    return hits if ranks.max(initial=0) <= k else hits.filter(ranks <= k)


def _by_query(found: list[pa.Table]) -> Iterator[pa.Table]:
    """All hits, in small parts that each have all the hits of their queries."""
    numbers = [hits["query"].to_numpy() for hits in found]
    end = max((int(each[-1]) + 1 for each in numbers if len(each)), default=0)
    step = max(1, end * _HITS_SORTED_AT_ONCE // max(1, sum(map(len, found))))
    for first in range(0, end, step):
        spans = (np.searchsorted(each, np.array([first, min(first + step, end)], np.int32)) for each in numbers)
        parts = [hits[start:stop] for hits, (start, stop) in zip(found, spans, strict=True)]
        yield pa.concat_tables(parts).combine_chunks()


def _finished(queries: pa.Table, hits: pa.Table) -> pa.Table:
    columns = {name: hits[name] for name in hits.column_names}
    columns |= {"id": queries["id"].take(hits["query"]), "score": pc.abs(hits["signed_score"])}
    names = ["id", "neighbor_id", "rank", "score", "shared_terms"]
    return pa.table({name: columns[name] for name in names if name in columns})
