"""Neighbours at a stated recall: tune on one sample, search in buckets by term, and measure on another sample.

Samples are drawn by the hash of the id, so the plan and the rows depend on the input alone.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, Blocks, Materialized
from tfidf_spark.dataflow.frames import pieces, schema_of, types_of
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.kernels.arrays import Array, offsets_of, positions_in_rows
from tfidf_spark.kernels.hashing import hashes_of, mixed
from tfidf_spark.kernels.search.keys import heaviest_keys
from tfidf_spark.search.buckets import buckets_for, shared_terms_of
from tfidf_spark.search.costs import Size
from tfidf_spark.search.routing import Routing
from tfidf_spark.search.tuning import (
    KEY_COUNTS,
    KeyCounts,
    count_found,
    meetings,
    plans_for,
    plans_that_reach,
    seconds_for,
)
from tfidf_spark.settings import Settings
from tfidf_spark.stages.pairs import copies_wanted, nearest_pairs

logger = logging.getLogger(__name__)

SEARCHED_SAMPLE = 2000
"""So many documents are searched exactly to tune, and as many others to measure."""
_COSTED_SAMPLE, _TUNED_RANKS = 20_000, 20
_LONG_SECONDS = 360
_WORTH_MISSING = 0.5  # Estimates are rough, so buckets are used only where they promise this share of the exact cost.
_TYPICAL_PLAN = (8, 8, 0.006)  # Large corpora reach 0.95 with about these keys, and compare this share of the pairs.
_CHEAPEST_PLAN = (4, 4, 0.001)  # Where even this costs more than the exact search, tuning would be time lost.

Share = tuple[float, float]
"""The documents whose ids hash into this part of the range from 0 to 1."""


def pairs_at_recall(corpora: list[Materialized], settings: Settings) -> tuple[Blocks, float]:
    """Ranked pairs, and the recall that they were measured to have. They are exact unless buckets save much."""
    queries, index, is_one_corpus = corpora[0], corpora[-1], len(corpora) == 1
    size, share = size_of(queries, index, settings), min(SEARCHED_SAMPLE / max(queries.rows, 1), 0.5)
    if settings.top_k != "all" and size.bucketed_seconds(*_CHEAPEST_PLAN) < _WORTH_MISSING * size.exhaustive_seconds():
        sample = queries.map_tables(partial(_within, (0, 2 * share))).materialize()
        truth = nearest_pairs(sample, index, replace(settings, explain=0), is_one_corpus).collect()
        if plan := _cheapest_plan(_within((0, share), truth), queries, index, settings):
            logger.info(f"documents ask under their {plan.asking} weightiest terms, and are found under {plan.indexed}")
            routing = _routing(plan, queries, index, settings)
            pairs = nearest_pairs(queries, index, settings, is_one_corpus, routing)
            return _measured(pairs, _within((share, 2 * share), truth), settings.is_distance)
    logger.info("the search is exact, since no way to reach the recall would save much")
    return nearest_pairs(queries, index, settings, is_one_corpus), 1.0


def _measured(pairs: Blocks, truth: pa.Table, is_distance: bool) -> tuple[Materialized, float]:
    """The pairs, and the share of some true ones that they have."""

    def tallied(blocks: Iterator[Block]) -> Iterator[Block]:
        return (block._replace(tallies={"found": count_found(block.table, truth, is_distance)}) for block in blocks)

    found = pairs.map(tallied).materialize()
    return found, found.tallies["found"] / len(truth) if len(truth) else 1.0


def _routing(plan: KeyCounts, queries: Materialized, index: Materialized, settings: Settings) -> Routing:
    size = max(queries.size * plan.asking, index.size * plan.indexed)
    asking, indexed = (partial(heaviest_keys, keys, shared_terms_of(index)) for keys in plan)
    buckets = buckets_for(size, settings.task_memory, cores_of(queries.spark))
    return Routing(asking, indexed, buckets, True, copies_wanted(settings))


def announce_cost(queries: Materialized, index: Materialized, settings: Settings) -> None:
    """Before a long exact search, say what it will take, and whether a stated recall would save most of that."""
    size, rows = size_of(queries, index, settings), [Counter[int](), Counter[int]()]
    for in_bucket, side in zip(rows, (queries, index), strict=True):
        for block in side.sizes:
            in_bucket[block.bucket] += block.rows
    share = sum(count * rows[1][bucket] for bucket, count in rows[0].items()) / max(size.queries * size.indexed, 1)
    if (seconds := size.exhaustive_seconds(share)) < _LONG_SECONDS:
        return
    cut = " at most" if settings.threshold is not None or settings.within else ""
    logger.info(f"the exact search will take an estimated {seconds / 3600:,.1f} core-hours{cut}")
    if not cut and (cheaper := size.bucketed_seconds(*_TYPICAL_PLAN)) < _WORTH_MISSING * seconds:
        logger.info(f"--recall 0.95 would take about {cheaper / 3600:,.1f}, and miss one neighbour in twenty")


def size_of(queries: Materialized, index: Materialized, settings: Settings) -> Size:
    terms = (queries.tallies["weights"] + index.tallies["weights"]) / max(queries.rows + index.rows, 1)
    return Size(queries.rows, index.rows, terms, min(settings.last_rank, index.rows), queries is index)


def _cheapest_plan(truth: pa.Table, queries: Materialized, index: Materialized, settings: Settings) -> KeyCounts | None:
    size, step = size_of(queries, index, settings), pieces(settings.last_rank, _TUNED_RANKS)
    truth = truth.filter((truth["rank"].to_numpy().astype(np.uint64) + hashes_of(truth["id"])) % step == 0)
    # The two samples for costs lie at opposite ends, so that in one corpus a document seldom meets itself.
    shares = (0.0, _COSTED_SAMPLE / queries.rows), (1 - _COSTED_SAMPLE / index.rows, 1.0)
    asking, indexed = (
        _keys(side, pc.unique(truth[name]), share, shared_terms_of(index))
        for side, name, share in zip((queries, index), ("id", "neighbor_id"), shares, strict=True)
    )
    random = [_within(share, keys) for share, keys in zip(shares, (asking, indexed), strict=True)]
    groups = [keys.filter(pc.field("place") == 0)["group"] for keys in random]
    if not all(sampled := (len(groups[0]), len(groups[1]))):
        return None
    exact = size.exhaustive_seconds(meetings(*groups) / sampled[0] / sampled[1])
    costs: dict[KeyCounts | None, float] = {None: _WORTH_MISSING * exact}
    sides = asking.drop_columns("group"), indexed.drop_columns("group")
    for plan in plans_that_reach(plans_for(queries is index), settings.recall, truth, *sides):
        costs[plan] = seconds_for(plan, size, random[0], random[1], sampled)
        if queries is index:  # The later plans have more keys on both sides.
            break
    return min(costs, key=costs.__getitem__)


def _keys(vectors: Materialized, ids: pa.Array, share: Share, shared_terms: int) -> pa.Table:
    """id, key, place and group, for these ids and those in a share."""

    def keys(table: pa.Table) -> pa.Table:
        table = table.filter(_is_within(share, table) | np.asarray(pc.is_in(table["id"], ids)))
        rows, terms = heaviest_keys(max(KEY_COUNTS), shared_terms, table)
        groups = mixed(hashes_of(table["group"])) if "group" in table.column_names else np.zeros(len(table), np.uint64)
        groups, places = groups.view(np.int64)[rows], positions_in_rows(offsets_of(np.bincount(rows)))
        return pa.table({"id": table["id"].take(rows), "key": terms + groups, "place": places, "group": groups})

    numbers = dict.fromkeys(("key", "place", "group"), T.LongType())
    return vectors.map_tables(keys, schema_of(**types_of(vectors.schema, "id"), **numbers)).collect()


def _is_within(share: Share, table: pa.Table) -> Array:
    places = mixed(hashes_of(table["id"])) / 2.0**64
    return np.asarray((places >= share[0]) & (places < share[1]))


def _within(share: Share, table: pa.Table) -> pa.Table:
    return table.filter(_is_within(share, table))
