"""Which rows share a tile, and which queries sweep it."""

from itertools import pairwise

import numpy as np

from tfidf_spark.kernels.arrays import Array, offsets_of
from tfidf_spark.kernels.search.admission import Scorer
from tfidf_spark.kernels.search.scoring import BY_CODE, Rows
from tfidf_spark.kernels.search.sweep import row_cuts_of, sweep, work_for
from tfidf_spark.kernels.search.tiles import tile_of

TILE_ROWS = 8192
TILE_ENTRIES = 1 << 22
SHARED_ROWS = 1024
"""Smaller groups share a tile of about so many rows. Sweeping those costs a query less than getting ready to."""


def arranged(measure: int, index: Rows, members: Array) -> tuple[Array, list[slice]]:
    """The rows in the order of their tiles, and each tile's part of them. A group has its own tiles or shares one.

    Where sizes matter, rows go by size: the narrower a tile's sizes, the tighter its bounds. Otherwise they go by time
    and by whether they have the commonest label, so that queries can skip whole tiles. Beyond that they are dealt at
    random, which makes each tile a fair sample and the order of the input of no account.
    """
    members = np.random.default_rng(0).permutation(members)
    labels = index.labels[members]
    keys = [labels == np.sort(labels)[len(labels) // 2], -index.times[members]]  # A majority has the median.
    keys = [*(keys if BY_CODE[measure].ignores_length else [index.sizes[members]]), index.groups[members]]
    members = members[np.lexsort(keys)]

    groups, counts = np.unique(index.groups[members], return_inverse=True, return_counts=True)[1:]
    before = offsets_of(np.maximum(np.diff(index.offsets)[members], TILE_ENTRIES // TILE_ROWS))
    starts = before[offsets_of(counts)]
    costs, shared = np.diff(starts), TILE_ENTRIES // TILE_ROWS * min(SHARED_ROWS, TILE_ROWS)
    part = (before[:-1] - starts[groups]) * -(-costs // TILE_ENTRIES)[groups] // costs[groups]
    runs = np.where(costs > shared, -1 - np.arange(len(costs)), starts[:-1] // shared)[groups]
    is_first = np.append(True, (part[1:] != part[:-1]) | (runs[1:] != runs[:-1]))
    if BY_CODE[measure].ignores_length:  # Within a tile, memory is then read from front to back.
        members = members[np.lexsort((members, groups, np.cumsum(is_first)))]
    return members, [slice(*ends) for ends in pairwise([*np.flatnonzero(is_first).tolist(), len(members)])]


class Sweeper:
    """Sweeps the tiles of some indexed rows."""

    def __init__(self, scorer: Scorer, members: Array, width: int) -> None:
        self._scorer = scorer
        self._members, self._tiles = arranged(scorer.rule.measure, scorer.indexed, members)
        self._places = np.zeros((width, 2), np.uint32)
        self._work = work_for(scorer.queries, max(tile.stop - tile.start for tile in self._tiles))

    def offer_rows(self, chosen: Array) -> None:
        """Offer the chosen queries every row."""
        chosen, groups = self._by_group(chosen)
        for run in self._tiles:
            self._sweep(run, self._in_reach(run, chosen, groups))

    def offer_both_ways(self, chosen: Array) -> None:
        """The same where the rows are among the chosen queries, with each pair of tiles bounded once.

        A tile's rows first sweep their own tile, which gives them cuts. The rows of earlier tiles then sweep it for
        both sides. A row whose cut is too low for that sweeps the earlier tiles by itself afterwards.
        """
        scorer, members = self._scorer, self._members
        groups, is_left = scorer.indexed.groups[members], np.zeros(len(members), np.bool_)
        others, other_groups = self._by_group(np.setdiff1d(chosen, members, assume_unique=True))
        for run in self._tiles:
            with tile_of(scorer.rule.measure, scorer.indexed, members[run], self._places) as tile:
                own = np.append(members[run], self._in_reach(run, others, other_groups))
                sweep(scorer, self._passing(run, own, scorer.queries), tile, self._work)
                earlier = members[np.searchsorted(groups, groups[run.start]) : run.start]
                if len(earlier):
                    cuts = row_cuts_of(scorer, tile)
                    is_left[run] = cuts[: len(tile.members)] == 0
                    sweep(scorer, self._passing(run, earlier, scorer.indexed), tile, self._work, cuts)
        for run in self._tiles:
            later = slice(run.stop, np.searchsorted(groups, groups[run.stop - 1], "right"))
            self._sweep(run, members[later][is_left[later]])

    def _by_group(self, chosen: Array) -> tuple[Array, Array]:
        chosen = chosen[np.argsort(self._scorer.queries.groups[chosen], kind="stable")]
        return chosen, self._scorer.queries.groups[chosen]

    def _in_reach(self, run: slice, chosen: Array, groups: Array) -> Array:
        first, last = self._scorer.indexed.groups[self._members[[run.start, run.stop - 1]]]
        return chosen[np.searchsorted(groups, first) : np.searchsorted(groups, last, "right")]

    def _passing(self, run: slice, chosen: Array, labelled: Rows) -> Array:
        """The queries that the filters do not bar from the whole tile."""
        rule, queries, index = self._scorer[:3]
        if not rule.is_filtered:
            return chosen
        labels, times = index.labels[self._members[run]], index.times[self._members[run]]
        has_other_label = (labelled.labels[chosen] != labels[0]) | (labels != labels[0]).any()
        return np.asarray(chosen[has_other_label & (queries.times[chosen] > times.min())])

    def _sweep(self, run: slice, chosen: Array) -> None:
        scorer = self._scorer
        if len(chosen := self._passing(run, chosen, scorer.queries)):
            with tile_of(scorer.rule.measure, scorer.indexed, self._members[run], self._places) as tile:
                sweep(scorer, chosen, tile, self._work)
