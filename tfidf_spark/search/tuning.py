"""Choose the buckets for a stated recall, from samples that the driver holds.

A document is indexed under some of its weightiest terms, and asks under some. A sample's *keys* are a table of `id`,
`key` (a term, within its group) and `place` (0 for the weightiest).
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfidf_spark.kernels.arrays import Array, factorize
from tfidf_spark.search.costs import Size

KEY_COUNTS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32)
STANDARD_ERRORS = 3
"""A plan must pass the stated recall by so many, since it is picked for doing well on this very sample."""


class KeyCounts(NamedTuple):
    """How many keys a document has on each side."""

    asking: int
    indexed: int


def plans_for(is_one_corpus: bool) -> list[KeyCounts]:
    """Within one corpus a copy of a document can serve both sides, so it has as many keys on each."""
    plans = map(KeyCounts._make, product(KEY_COUNTS, repeat=2))
    return [plan for plan in plans if plan.asking == plan.indexed or not is_one_corpus]


def plans_that_reach(
    plans: list[KeyCounts], recall: float, truth: pa.Table, asking: pa.Table, indexed: pa.Table
) -> Iterator[KeyCounts]:
    """Those under which enough of these true pairs share a bucket, given the keys of both their ends."""
    queries = factorize(truth["id"])[0]
    pairs = truth.select(["id", "neighbor_id"]).append_column("pair", [np.arange(len(truth))])
    shared = pairs.join(asking, "id", join_type="inner").join(
        indexed.rename_columns(["neighbor_id", "key", "other_place"]), ["neighbor_id", "key"], join_type="inner"
    )
    pair, place, other_place = (shared[name].to_numpy() for name in ("pair", "place", "other_place"))
    for plan in plans:
        is_found = np.zeros(len(truth))
        is_found[pair[(place < plan.asking) & (other_place < plan.indexed)]] = 1
        if _least_share(np.bincount(queries, is_found), np.bincount(queries)) >= recall:
            yield plan


def _least_share(found: Array, wanted: Array) -> float:
    """A lower bound on the share that is found. Documents are the sample's units, as one's pairs fare alike."""
    share = found.sum() / max(wanted.sum(), 1)
    error = np.linalg.norm(found - share * wanted) / max(wanted.sum(), 1)
    # A sample with no miss shows no spread, yet may have been lucky.
    return float(share - STANDARD_ERRORS * max(error, 1 / max(len(wanted), 1)))


def seconds_for(plan: KeyCounts, size: Size, asking: pa.Table, indexed: pa.Table, sampled: tuple[int, int]) -> float:
    """What a plan costs, judged by the keys of so many random documents of each side."""
    keys = [side.filter(pc.field("place") < most)["key"] for side, most in zip((asking, indexed), plan, strict=True)]
    share = meetings(*keys) / (sampled[0] * sampled[1])
    return size.bucketed_seconds(len(keys[0]) / sampled[0], len(keys[1]) / sampled[1], share)


def meetings(left: pa.ChunkedArray, right: pa.ChunkedArray) -> int:
    """How many pairs of a value from each side are equal."""
    numbers, distinct = factorize(pa.chunked_array([*left.chunks, *right.chunks], left.type))
    counts = [np.bincount(side, minlength=len(distinct)) for side in np.split(numbers, [len(left)])]
    return int(counts[0] @ counts[1])


def count_found(found: pa.Table, truth: pa.Table, is_distance: bool) -> int:
    """How many of the true pairs were found, where one that ties with the last of its list counts too."""
    last = truth.group_by("id").aggregate([("score", "max" if is_distance else "min")]).rename_columns(["id", "last"])
    is_as_good = pc.field("score") <= pc.field("last") if is_distance else pc.field("score") >= pc.field("last")
    sampled = found.select(["id", "score"]).filter(pc.is_in(found["id"], last["id"]))
    return len(sampled.join(last, "id", join_type="inner", use_threads=False).filter(is_as_good))
