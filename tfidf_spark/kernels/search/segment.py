"""Search one segment of rows for many queries, exactly, by whichever way is the quicker."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tfidf_spark.kernels.arrays import Array, Matrix, matrix_of, offsets_of, positions_in_rows
from tfidf_spark.kernels.search import prefix
from tfidf_spark.kernels.search.best import Best, start_best, take_admitted
from tfidf_spark.kernels.search.head import HEAD_SHARE, Parts, lay_out, split
from tfidf_spark.kernels.search.rows import Hits, read_only, without_gaps
from tfidf_spark.kernels.search.scoring import DISTANCES, PRODUCTS, Rows, Rule, rounding_error
from tfidf_spark.kernels.search.sweep import sweep
from tfidf_spark.kernels.search.tiles import TILE_ROWS, tiles_of
from tfidf_spark.kernels.search.twins import search_shadowed, split_twins

TRIAL_QUERIES, SAMPLED_TERMS = 256, 50_000
LEAST_PREFIX_FLOOR = 0.45
"""Below this similarity the prefix filter is not worth a trial."""
INDEXING_COST = 10
"""Indexing one entry for the prefix filter takes as long as walking this many postings."""


class Segment:
    """Indexed rows, ready for these queries. Of twins, the first `max_duplicates` by id are sure to be found."""

    def __init__(self, measure: int, queries: Rows, index: Rows, by_id: Array, max_duplicates: int) -> None:
        self.queries, self.index, self.width = without_gaps(queries, index)
        longest = int(np.diff(queries.offsets).max() + np.diff(index.offsets).max())
        self.rule = Rule(measure, rounding_error(longest))
        self._matrix: Matrix = matrix_of(index.offsets, self.index.terms.view(np.int32), self.index.weights, self.width)
        self._by_id = by_id
        self._members, self._shadowed = split_twins(self._matrix, self.index, by_id, max_duplicates)
        self._layout = lay_out(measure, self.index, self._members, self.width)
        self._dense = np.zeros(self.width)

    def improve(self, best: Best) -> Hits:
        """Offer this segment's rows to each query's best so far. Return those that won a place."""
        return self._search(self.queries, best)

    def reaching(self, floors: Array, capacity: int) -> Iterator[Hits]:
        """Every pair that reaches its query's floor, in pieces of at most about `capacity` pairs.

        This is top-k with a growing k: queries whose lists came back full are asked again.
        """
        pending, k, rows = np.arange(len(floors)), 16, len(self.index.sizes)
        while len(pending):
            k, full = min(k, rows), []
            for chosen in np.array_split(pending, min(len(pending), -(-len(pending) * k // capacity))):
                best = start_best(floors[chosen], k)
                hits = self._search(self._take(chosen), best)
                is_full = (best.counts == k) & (k < rows)
                full.append(chosen[is_full])
                is_whole = ~is_full[hits.queries]
                yield Hits(
                    chosen[hits.queries[is_whole]].astype(np.int32), hits.rows[is_whole], hits.signed_scores[is_whole]
                )
            pending, k = np.concatenate(full), k * 16

    def _search(self, queries: Rows, best: Best) -> Hits:
        self._sweep(queries, self._search_prefixes(queries, best), best)
        if len(self._shadowed.members):
            seen = np.full(len(self._shadowed.members), -1, np.int32)
            search_shadowed(self.rule, queries, self.index, self._shadowed, seen, self._dense, best)
        found_by, id_order, signed_scores = take_admitted(best)
        return Hits(found_by, self._by_id[id_order], signed_scores)

    def _take(self, chosen: Array) -> Rows:
        rows = self.queries
        if len(chosen) == len(rows.sizes):
            return rows
        lengths = np.diff(rows.offsets)[chosen]
        offsets = offsets_of(lengths)
        entries = np.repeat(rows.offsets[chosen], lengths) + positions_in_rows(offsets)
        terms, weights = read_only(rows.terms[entries]), read_only(rows.weights[entries])
        return Rows(offsets.astype(np.uint32), terms, weights, *(values[chosen] for values in rows[3:]))

    def _sweep(self, queries: Rows, chosen: Array, best: Best) -> None:
        if not len(chosen):
            return
        chosen = chosen[np.argsort(queries.groups[chosen], kind="stable")]
        groups = queries.groups[chosen]
        parts = split(self.rule.measure, queries, chosen, self._layout)
        for tile in tiles_of(self.rule.measure, self.index, self._members, self._layout):
            first, last = tile.groups[[0, -1]]
            start, end = np.searchsorted(groups, [first, last + 1])
            in_reach = Parts(*(part._replace(offsets=part.offsets[start : end + 1]) for part in parts))
            sweep(self.rule, queries, chosen[start:end], in_reach, self.index, tile, self._dense, best)

    def _search_prefixes(self, queries: Rows, best: Best) -> Array:
        """Use the prefix filter for as long as it costs less than a sweep. Return the queries that are left."""
        measure = self.rule.measure
        floors = prefix.scaled_floors(measure, queries, self.index, best.thresholds)
        suits = self._suits_prefixes(queries, floors)
        chosen = np.flatnonzero(suits)
        if not len(chosen) or self._sweep_cost * len(chosen) < INDEXING_COST * len(self.index.terms):
            return np.arange(len(suits))
        postings = prefix.index_prefixes(measure, floors[chosen].min(), self.index, self._members, self.width)
        is_trial = np.arange(len(chosen)) % max(1, len(chosen) // TRIAL_QUERIES) == 0
        rest = chosen[~is_trial]
        # Queries with the same rarest term read the same postings, so they go together.
        rest = rest[np.argsort(queries.terms[queries.offsets[rest + 1] - 1])]
        for part, patience in ((chosen[is_trial], 1), (rest, 2)):
            budget = patience * self._sweep_cost * len(part)
            done = prefix.search_prefixes(self.rule, queries, part, self.index, postings, self._dense, best, budget)
            chosen = np.setdiff1d(chosen, part[:done], assume_unique=True)
            if done < len(part):
                break
        return np.concatenate([np.flatnonzero(~suits), chosen])

    def _suits_prefixes(self, queries: Rows, floors: Array) -> Array:
        if self.rule.measure not in DISTANCES:
            return np.asarray(floors >= LEAST_PREFIX_FLOOR)
        # The filter finds only rows that share a term, so no others may lie within reach.
        limits = (-floors) ** (2 if self.rule.measure in PRODUCTS else 1)
        return np.asarray((queries.sizes + self.index.sizes.min()) * (1 - prefix.MARGIN) > limits)

    @cached_property
    def _sweep_cost(self) -> float:
        """What a sweep costs for one query on average, in the time that the filter takes for one posting."""
        rows = len(self._members)
        shares = np.bincount(self._matrix.indices, minlength=self.width) / len(self.index.sizes)
        terms = len(self.queries.terms) / len(self.queries.sizes)
        sample = self.queries.terms[:: 1 + len(self.queries.terms) // SAMPLED_TERMS]
        terms_per_pair = terms * np.minimum(shares[sample], HEAD_SHARE).mean()
        group_rows = np.bincount(self.index.groups, minlength=self.queries.groups.max() + 1)
        rows = min(rows, group_rows[self.queries.groups].mean() + TILE_ROWS)
        # Measured: a row's sum costs 0.04, a shared term 0.25, and each of a query's terms 3 for each tile.
        return float(rows * (0.04 + 0.25 * terms_per_pair + 3 * terms / TILE_ROWS))
