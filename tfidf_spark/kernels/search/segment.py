"""Search one segment of rows for many queries, exactly, by whichever way is the quicker."""

from collections.abc import Iterator

import numpy as np

from tfidf_spark.kernels.arrays import Array, offsets_of
from tfidf_spark.kernels.search import prefix
from tfidf_spark.kernels.search.admission import Scorer, search_all_pairs, search_rare_terms
from tfidf_spark.kernels.search.best import Best, start_best, take_admitted
from tfidf_spark.kernels.search.filters import NEVER, NO_LABEL
from tfidf_spark.kernels.search.postings import MARGIN, index_prefixes
from tfidf_spark.kernels.search.rows import Hits, row_counts, taken, without_gaps
from tfidf_spark.kernels.search.schedule import SHARED_ROWS, TILE_ROWS, Sweeper
from tfidf_spark.kernels.search.scoring import BY_CODE, DISTANCES, PRODUCTS, TICKS, Rows, Rule, rounding_error
from tfidf_spark.kernels.search.tiles import HEAD_SHARE
from tfidf_spark.kernels.search.twins import find_crowds, standing_in

FEW_ROWS = 24
"""In a group of no more rows, scoring every pair costs less than bounding it."""
TRIAL_QUERIES, SAMPLED_TERMS = 256, 50_000
LEAST_PREFIX_FLOOR = 0.45
"""Below this similarity the prefix filter is worth a trial only if few pairs share a term,"""
MOST_POSTINGS = 4
"""which is where all of a query's postings would cost no more than so many sweeps."""
SCORED_PER_PLACE = 10
"""To fill a list, a sweep scores about so many rows for each of its places."""
INDEXING_COST = 15
"""Indexing one entry for the prefix filter takes as long as walking this many postings."""


class Segment:
    """Indexed rows, ready for these queries. Of twins, the first `max_duplicates` by id are sure to be found."""

    def __init__(
        self, measure: int, queries: Rows, index: Rows, by_id: Array, max_duplicates: int, allowance: float
    ) -> None:
        is_timed = bool((queries.times != NEVER).any())
        # Then a bound for a pair serves both its rows. Under `before` half of all tiles are skipped instead.
        self._is_mutual = queries.offsets is index.offsets and BY_CODE[measure].ignores_length and not is_timed
        self.queries, index, self.width = without_gaps(queries, index)
        longest = int(np.diff(queries.offsets).max() + np.diff(index.offsets).max())
        is_grouped, is_labelled = bool(queries.groups.any() or index.groups.any()), bool(queries.labels[0] != NO_LABEL)
        self.rule = Rule(measure, rounding_error(longest), is_grouped, is_timed or is_labelled)
        self._df, self._by_id, self._dense = row_counts(index.terms, self.width), by_id, np.zeros(self.width)
        self._crowds, self._rare_postings = find_crowds(measure, index, by_id, self._df, max_duplicates, allowance)
        self.index, members = standing_in(index, self._crowds)
        groups = index.groups[members]
        self._group_rows = np.bincount(groups, minlength=queries.groups.max() + 1)
        is_among_few = self._group_rows[groups] <= FEW_ROWS
        self._members = members[~is_among_few]
        self._few = members[is_among_few][np.argsort(groups[is_among_few], kind="stable")]

    def find_twins_of_every_kind(self) -> None:
        """From now on, find the first `max_duplicates` twins with each label and time."""
        self._crowds = self._crowds._replace(most=len(self._by_id))

    def improve(self, best: Best) -> Hits:
        """Offer this segment's rows to each query's best so far. Return those that won a place, the best first."""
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
                hits = self._search(self.queries if len(chosen) == len(floors) else taken(self.queries, chosen), best)
                is_full = (best.counts == k) & (k < rows)
                full.append(chosen[is_full])
                is_whole = ~is_full[hits.queries]
                yield Hits(
                    chosen[hits.queries[is_whole]].astype(np.int32), hits.rows[is_whole], hits.signed_scores[is_whole]
                )
            pending, k = np.concatenate(full), k * 16

    def _search(self, queries: Rows, best: Best) -> Hits:
        scorer = Scorer(self.rule, queries, self.index, self._crowds, self._dense, best)
        if len(self._rare_postings.members):
            search_rare_terms(scorer, self._rare_postings, np.full(len(self._crowds.members), -1, np.int32))
        has_few = self._group_rows[queries.groups] <= FEW_ROWS
        if len(self._few):
            starts = offsets_of(np.where(self._group_rows <= FEW_ROWS, self._group_rows, 0))
            chosen = np.flatnonzero(has_few)
            search_all_pairs(scorer, chosen[np.argsort(queries.groups[chosen], kind="stable")], self._few, starts)
        chosen = np.flatnonzero(~has_few)
        is_mutual = self._is_mutual and queries is self.queries
        if len(chosen) and len(left := self._search_prefixes(scorer, chosen, is_mutual)):
            sweeper = Sweeper(scorer, self._members, self.width)
            (sweeper.offer_both_ways if is_mutual and len(left) == len(chosen) else sweeper.offer_rows)(left)
        found_by, id_order, signed_scores = take_admitted(best)
        return Hits(found_by, self._by_id[id_order], signed_scores)

    def _search_prefixes(self, scorer: Scorer, chosen: Array, is_mutual: bool) -> Array:
        """Use the prefix filter for as long as it costs less than a sweep. Return the queries that are left."""
        queries, best = scorer.queries, scorer.best
        sweep_cost, all_postings = self._costs(is_mutual)
        floors = prefix.scaled_floors(self.rule.measure, queries, self.index, best.thresholds)
        suits = self._suits_prefixes(queries, floors, all_postings < MOST_POSTINGS * sweep_cost)[chosen]
        suited = chosen[suits]
        if not len(suited) or sweep_cost * len(suited) < INDEXING_COST * len(self.index.terms):
            return chosen
        if self.rule.measure not in DISTANCES:
            filling = SCORED_PER_PLACE * best.signed_scores.shape[1] * np.mean(floors[suited] <= 1 / TICKS)
            sweep_cost += float(filling * (prefix.SCORING_COST + 2 * len(self.index.terms) / len(self.index.sizes)))
        postings = index_prefixes(self.rule, floors[suited].min(), self.index, self._members, self.width)
        # The trial has lists of its own, so that a failure leaves all queries alike.
        tried = suited[:: max(1, len(suited) // TRIAL_QUERIES)]
        lists = start_best(best.thresholds[tried], best.signed_scores.shape[1])
        trial = scorer._replace(queries=taken(queries, tried), best=lists)
        if prefix.search_prefixes(trial, np.arange(len(tried)), postings, sweep_cost * len(tried)) < len(tried):
            return chosen
        # Queries with the same rarest term read the same postings, so they go together.
        suited = suited[np.argsort(queries.terms[queries.offsets[suited + 1] - 1])]
        done = prefix.search_prefixes(scorer, suited, postings, 2 * sweep_cost * len(suited))
        return np.concatenate([chosen[~suits], suited[done:]])

    def _suits_prefixes(self, queries: Rows, floors: Array, is_sparse: bool) -> Array:
        if self.rule.measure not in DISTANCES:
            return np.asarray((floors >= LEAST_PREFIX_FLOOR) | is_sparse)
        # The filter finds only rows that share a term, so no others may lie within reach.
        limits = (-floors) ** (2 if self.rule.measure in PRODUCTS else 1)
        return np.asarray((queries.sizes + self.index.sizes.min()) * (1 - MARGIN) > limits)

    def _costs(self, is_mutual: bool) -> tuple[float, float]:
        """For an average query: the time of a sweep, where one posting of the filter takes 1; and all its postings."""
        terms = len(self.queries.terms) / len(self.queries.sizes)
        sample = self.queries.terms[:: 1 + len(self.queries.terms) // SAMPLED_TERMS]
        shares = self._df[sample] / len(self.index.sizes)
        terms_per_pair = terms * np.minimum(shares, HEAD_SHARE).mean()
        rows = min(len(self._members), self._group_rows[self.queries.groups].mean() + SHARED_ROWS) / (1 + is_mutual)
        # Measured: a row's sum costs 0.1, a shared term 0.3, and each of a query's terms 5 for each tile.
        sweep_cost = rows * (0.1 + 0.3 * terms_per_pair + 5 * terms / TILE_ROWS)
        return float(sweep_cost), float(terms * shares.mean() * len(self._members))
