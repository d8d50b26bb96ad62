"""One task's search: hold some queries, let the indexed rows stream past in blocks, and keep the best.

Both sides are Arrow tables of `id`, `terms` (int32s as bytes), `weights` (float64s as bytes), and perhaps
`group`. Queries may have a `floor` of their own. Results have `id`, `neighbor_id` and `score`.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfidf_spark.kernels.arrays import Array, number, offsets_of, positions_in_rows, unpack, whole
from tfidf_spark.kernels.search.best import start_best
from tfidf_spark.kernels.search.block import Block, Hits, Side
from tfidf_spark.kernels.search.explain import shared_terms
from tfidf_spark.kernels.search.measures import DISTANCES, MEASURES, TICKS

_NO_ORDER = np.empty(0, np.int64)


@dataclass(frozen=True)
class Search:
    """Which pairs are wanted."""

    measure: str = "cosine"
    threshold: float | None = None  # The least similarity, or the greatest distance.
    excludes_self: bool = True  # Whether equal ids on the two sides are one document.
    explain: int = 0

    @property
    def sign(self) -> float:
        """A score times this is a merit, of which more is better."""
        return -1.0 if MEASURES[self.measure] in DISTANCES else 1.0

    def floors(self, queries: pa.Table) -> Array:
        """The least merit that counts for each query."""
        if self.sign > 0:
            floor = max(self.threshold or 0.0, 1 / TICKS)
        else:
            floor = -math.inf if self.threshold is None else -self.threshold
        if "floor" not in queries.column_names:
            return np.full(len(queries), floor)
        return np.asarray(np.fmax(queries["floor"].to_numpy() * self.sign, floor))  # A null is NaN.


def nearest(search: Search, queries: pa.Table, blocks: Iterable[pa.Table], k: int) -> pa.Table | None:
    """Each query's k best rows, with their `rank`. None if there was no block."""
    wanted = k + search.excludes_self  # A document may find itself; it is dropped at the end.
    best, found = start_best(search.floors(queries), wanted), []
    for table in blocks:
        block, indices = _block(search, queries, table, wanted)
        found.append(_named(search, block, block.improve(best), table, indices))
        del block, indices, table  # Free this block before the next one arrives.
        if sum(map(len, found)) > 2 * best.merits.size:
            found = [_ranked(found, best.bars, wanted).drop_columns("rank")]
    if not found:
        return None
    found = [_without_self(search, queries, table) for table in found]
    return _finished(search, queries, _ranked(found, best.bars, k))


def reaching(
    search: Search, queries: pa.Table, blocks: Iterable[pa.Table], capacity: int, keep: int = 2**30
) -> Iterator[pa.Table]:
    """Every pair that reaches the threshold. With `keep`, only that many of the rows that tie as twins."""
    for table in blocks:
        block, indices = _block(search, queries, table, keep)
        for hits in block.reaching(search.floors(queries), capacity):
            named = _named(search, block, hits, table, indices)
            yield _finished(search, queries, _without_self(search, queries, named))


def _side(table: pa.Table, groups: Array, by_id: Array) -> Side:
    offsets, terms = unpack(table["terms"], np.int32)
    return Side(offsets, terms, unpack(table["weights"], np.float64)[1], groups, by_id)


def _block(search: Search, queries: pa.Table, table: pa.Table, keep: int) -> tuple[Block, Array]:
    groups = np.zeros(len(queries) + len(table), np.int32)
    if "group" in table.column_names:
        groups = number(pa.concat_arrays([whole(queries["group"]), whole(table["group"])]))[0]
    by_id = pc.sort_indices(table["id"]).to_numpy().astype(np.int64)
    index = _side(table, groups[len(queries) :], by_id)
    return Block(
        MEASURES[search.measure], _side(queries, groups[: len(queries)], _NO_ORDER), index, keep
    ), index.terms


def _named(search: Search, block: Block, hits: Hits, table: pa.Table, indices: Array) -> pa.Table:
    """Hits with all that is needed from their block."""
    columns = {
        "query": hits.queries.astype(np.int32),
        "neighbor_id": table["id"].take(hits.rows),
        "merit": hits.merits,
    }
    if search.explain:
        columns["shared_terms"] = shared_terms(block, hits, indices, search.explain)
    return pa.table(columns)


def _without_self(search: Search, queries: pa.Table, hits: pa.Table) -> pa.Table:
    if not search.excludes_self:
        return hits
    return hits.filter(pc.not_equal(queries["id"].take(hits["query"]), hits["neighbor_id"]))


def _ranked(found: list[pa.Table], bars: Array, k: int) -> pa.Table:
    """The k best hits of each query, in order."""
    in_reach = [hits.filter(hits["merit"].to_numpy() >= bars[hits["query"].to_numpy()]) for hits in found]
    found.clear()
    hits = pa.concat_tables(in_reach).combine_chunks()
    del in_reach
    order = pc.sort_indices(
        hits, [("query", "ascending"), ("merit", "descending"), ("neighbor_id", "ascending")]
    )
    ranks = positions_in_rows(offsets_of(np.bincount(hits["query"].to_numpy()))) + 1
    return hits.take(order.filter(ranks <= k)).append_column("rank", pa.array(ranks[ranks <= k], pa.int32()))


def _finished(search: Search, queries: pa.Table, hits: pa.Table) -> pa.Table:
    columns = {name: hits[name] for name in hits.column_names}
    columns |= {"id": queries["id"].take(hits["query"]), "score": pc.abs(hits["merit"])}
    names = ["id", "neighbor_id", "rank", "score", "shared_terms"]
    return pa.table({name: columns[name] for name in names if name in columns})
