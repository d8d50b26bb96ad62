"""One task's search: hold some queries, let the indexed rows stream past in blocks, and keep the best.

Both sides are Arrow tables of `id`, `indices` (int32s as bytes), `values` (float64s as bytes), and perhaps
`group`. Queries may have a `floor` of their own. Results have `id`, `neighbor_id` and `score`.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfidf_spark.kernels.arrays import Array, number, unpack, whole
from tfidf_spark.kernels.search.best import start_best
from tfidf_spark.kernels.search.block import Block, Hits, Side
from tfidf_spark.kernels.search.explain import shared_terms
from tfidf_spark.kernels.search.lists import best_hits
from tfidf_spark.kernels.search.measures import DISTANCES, MEASURES, TICKS

_HITS_SORTED_AT_ONCE = 1 << 16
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


def nearest(search: Search, queries: pa.Table, blocks: Iterable[pa.Table], k: int) -> Iterator[pa.Table]:
    """Each query's k best rows, with their `rank`. An empty table after each block lets the caller work between."""
    wanted = k + search.excludes_self  # A document may find itself; it is dropped at the end.
    best = start_best(search.floors(queries), wanted)
    found: list[pa.Table] = []  # Each in the order of the queries.
    for table in blocks:
        block, indices = _block(search, queries, table, wanted)
        hits = block.improve(best)
        for at, earlier in enumerate(found):
            found[at] = earlier.filter(earlier["merit"].to_numpy() >= best.bars[earlier["query"].to_numpy()])
        found.append(_named(search, block, hits, table, indices))
        del block, indices, table, hits  # Free this block before the next one arrives.
        pa.default_memory_pool().release_unused()
        if sum(map(len, found)) > 1.25 * best.merits.size:  # Ties across blocks, which only ids can settle.
            found = [pa.concat_tables(best_hits(part, wanted).drop_columns("rank") for part in _by_query(found))]
        yield _finished(search, queries, best_hits(found[-1][:0], k))
    for part in _by_query(found):
        yield _finished(search, queries, best_hits(_without_self(search, queries, part), k))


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
    offsets, terms = unpack(table["indices"], np.int32)
    return Side(offsets, terms, unpack(table["values"], np.float64)[1], groups, by_id)


def _block(search: Search, queries: pa.Table, table: pa.Table, keep: int) -> tuple[Block, Array]:
    groups = np.zeros(len(queries) + len(table), np.int32)
    if "group" in table.column_names:
        groups = number(pa.concat_arrays([whole(queries["group"]), whole(table["group"])]))[0]
    by_id = pc.sort_indices(table["id"]).to_numpy().astype(np.int64)
    index = _side(table, groups[len(queries) :], by_id)
    return Block(MEASURES[search.measure], _side(queries, groups[: len(queries)], _NO_ORDER), index, keep), index.terms


def _named(search: Search, block: Block, hits: Hits, table: pa.Table, indices: Array) -> pa.Table:
    """Hits with all that is needed from their block."""
    columns = {"query": hits.queries, "neighbor_id": table["id"].take(hits.rows), "merit": hits.merits}
    if search.explain:
        columns["shared_terms"] = shared_terms(block, hits, indices, search.explain)
    return pa.table(columns)


def _without_self(search: Search, queries: pa.Table, hits: pa.Table) -> pa.Table:
    if not search.excludes_self:
        return hits
    return hits.filter(pc.not_equal(queries["id"].take(hits["query"]), hits["neighbor_id"]))


def _by_query(found: list[pa.Table]) -> Iterator[pa.Table]:
    """All hits, in small parts that each have all the hits of their queries."""
    numbers = [hits["query"].to_numpy() for hits in found]
    end = max((int(each[-1]) + 1 for each in numbers if len(each)), default=0)
    step = max(1, end * _HITS_SORTED_AT_ONCE // max(1, sum(map(len, found))))
    for first in range(0, end, step):
        spans = (np.searchsorted(each, np.array([first, min(first + step, end)], np.int32)) for each in numbers)
        parts = [hits[start:stop] for hits, (start, stop) in zip(found, spans, strict=True)]
        yield pa.concat_tables(parts).combine_chunks()


def _finished(search: Search, queries: pa.Table, hits: pa.Table) -> pa.Table:
    columns = {name: hits[name] for name in hits.column_names}
    columns |= {"id": queries["id"].take(hits["query"]), "score": pc.abs(hits["merit"])}
    names = ["id", "neighbor_id", "rank", "score", "shared_terms"]
    return pa.table({name: columns[name] for name in names if name in columns})
