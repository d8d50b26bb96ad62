"""The search kernels against brute force, with no JVM."""

import random
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import brute
from tfidf_spark.kernels.components import stars
from tfidf_spark.kernels.measures import MEASURES
from tfidf_spark.kernels.search import schedule, segment, tiles, twins
from tfidf_spark.kernels.search.given import score_pairs
from tfidf_spark.kernels.search.neighbors import Search, nearest, reaching

every_measure = pytest.mark.parametrize("measure", MEASURES)


def table_of(vectors, **filters):
    keys = [key for key, vector in vectors.items() if vector]
    entries = [sorted(vectors[key].items()) for key in keys]
    columns = {
        "id": keys,
        "indices": pa.array([[term for term, _ in each] for each in entries], pa.list_(pa.int32())),
        "values": pa.array([[weight for _, weight in each] for each in entries], pa.list_(pa.float64())),
    }
    return pa.table(columns | {name: pa.array([of[key] for key in keys], pa.int64()) for name, of in filters.items()})


def in_blocks(table, size):
    return [table] if 0 < len(table) <= size else [table[at : at + size] for at in range(0, len(table), size)]


def rows_of(tables):
    return [tuple(row.values()) for table in tables for row in table.to_pylist()]


def searched(vectors, k=10, measure="cosine", threshold=None, block_rows=10**9, **filters):
    table = table_of(vectors, **filters)
    found = nearest(Search(measure, threshold), table, in_blocks(table, block_rows), k) if len(table) else []
    return sorted(rows_of(found))


@contextmanager
def forced(path):
    """Make the search take one path, which it would otherwise choose by cost."""
    costs = (1e15, 0.0) if path == "prefix" else (0.0, 1.0)
    with (
        patch.object(segment.Segment, "_costs", lambda *_: costs),
        patch.object(segment, "FEW_ROWS", 10 if path == "by group" else 0),
    ):
        yield


@st.composite
def filters_for(draw, keys, names=("group", "across", "before")):
    """Some of the filters' columns, with few values or many, evenly spread or not, and with nulls."""
    chance, filters = random.Random(draw(st.integers(0, 2**32))), {}
    for name in sorted(draw(st.sets(st.sampled_from(names)))):
        values = draw(st.sampled_from([[1, 2], [1, 2, None], [1] * 9 + [2, 3], range(5 if name == "group" else 50)]))
        filters[name] = {key: chance.choice(values) for key in keys}
    return filters


@st.composite
def corpora(draw):
    """Vectors with ties, copies, templates, empty rows and uneven weights, under ids in no order."""
    chance = random.Random(draw(st.integers(0, 2**32)))
    terms, longest = draw(st.sampled_from([(3, 3), (12, 6), (60, 8), (60, 40), (2000, 10)]))
    weight = draw(
        st.sampled_from(
            [
                lambda: 1.0,
                lambda: chance.choice([0.1, 0.2, 0.3]),
                lambda: 0.01 + chance.random(),
                lambda: 10 ** chance.uniform(-8, 6),
            ]
        )
    )
    stride, rows = draw(st.sampled_from([1, 1, 100_003])), []
    for number in range(draw(st.integers(1, 70))):
        row = {int(terms ** chance.random()) * stride: weight() for _ in range(chance.randint(0, longest))}
        if rows and chance.random() < 0.5:
            row = rows[chance.randrange(min(len(rows), 3))] | chance.choice([{}, {(terms + number) * stride: 0.7}])
        rows.append(row)
    keys = chance.sample(range(-50, 50), len(rows))
    return dict(zip(keys if draw(st.booleans()) else [f"é{key}" for key in keys], rows, strict=True))


def a_threshold(vectors, measure, place):
    """A score that some pair has, so that the threshold is met exactly."""
    scores = sorted({pair[3] for pair in brute.pairs(vectors, 3, measure)})
    return scores[int(place * (len(scores) - 1))] if scores else 0.5


@every_measure
@pytest.mark.parametrize("path", ["sweep", "prefix", "by group"])
@settings(max_examples=60)
@given(
    vectors=corpora(),
    k=st.sampled_from([1, 2, 5, 100]),
    place=st.none() | st.floats(0, 1),
    block_rows=st.sampled_from([3, 20, 1000, 1000]),
    tuning=st.sampled_from([(8192, 160, 0.022, 32), (8, 160, 0.5, 1), (16, 0, 0.022, 2)]),
    data=st.data(),
)
def test_top_k_is_that_of_brute_force(measure, path, vectors, k, place, block_rows, tuning, data):
    threshold = None if place is None else a_threshold(vectors, measure, place)
    filters = data.draw(filters_for(vectors))
    with (
        forced(path),
        patch.object(schedule, "TILE_ROWS", tuning[0]),
        patch.multiple(tiles, LONG_HEAD=tuning[1], LUMP_SHARE=tuning[2]),
        patch.object(twins, "RARE_ROWS", tuning[3]),
    ):
        found = searched(vectors, k, measure, threshold, block_rows, **filters)
    assert found == brute.pairs(vectors, k, measure, threshold, allows=brute.filtered_by(**filters))


@every_measure
@settings(max_examples=40)
@given(vectors=corpora(), place=st.floats(0, 1), path=st.sampled_from(["sweep", "prefix"]), data=st.data())
def test_every_pair_at_a_threshold_is_found_and_two_twins_keep_the_clusters(measure, vectors, place, path, data):
    filters = data.draw(filters_for(vectors))
    threshold, table = a_threshold(vectors, measure, place), table_of(vectors, **filters)
    expected = brute.pairs(vectors, "all", measure, threshold, allows=brute.filtered_by(**filters))
    search = Search(measure, threshold)
    with forced(path), patch.object(twins, "RARE_ROWS", 1):
        pieces = list(reaching(search, table, in_blocks(table, 50), capacity=100))
        links = stars(reaching(search, table, in_blocks(table, 50), capacity=100, max_duplicates=2), budget=10)
    found = sorted(rows_of(pieces))
    assert found == [(a, b, score) for a, b, _, score in expected]
    if MEASURES[measure].is_symmetric:
        assert brute.clusters(vectors, rows_of(links)) == brute.clusters(vectors, expected)


@every_measure
@pytest.mark.parametrize(("path", "unit_length"), [("sweep", False), ("sweep", True), ("prefix", True)])
def test_text_like_rows_over_many_strips_and_tiles(measure, path, unit_length):
    chance, vectors = np.random.default_rng(1), {}
    for key in range(2500):
        terms, counts = np.unique(chance.zipf(1.25, chance.integers(1, 40)) % 5000, return_counts=True)
        weights = np.log10(counts + 1) * np.log10(terms + 1.05)
        vectors[key] = dict(
            zip(terms.tolist(), (weights / np.linalg.norm(weights) ** unit_length).tolist(), strict=True)
        )
    threshold = {"manhattan": 1.5, "euclidean": 0.9}.get(measure, 0.5) if path == "prefix" else None
    with forced(path), patch.object(schedule, "TILE_ROWS", 512):
        found = searched(vectors, 5, measure, threshold)
    sample = {key: vectors[key] for key in range(0, 2500, 100)}
    expected = [
        pair
        for key in sample
        for pair in brute.pairs(
            {key: vectors[key]},
            5,
            measure,
            threshold,
            {other: vector for other, vector in vectors.items() if other != key},
        )
    ]
    assert expected
    assert [pair for pair in found if pair[0] in sample] == expected


@every_measure
@pytest.mark.parametrize("head_share", [0.018, 2])
def test_rows_far_longer_than_a_16_bit_sum(measure, head_share):
    chance = random.Random(2)
    vectors = {key: {term: 1 + chance.random() / 50 for term in range(key * 50, 70_000)} for key in range(4)}
    vectors |= {4: {5: 1.0}, 5: {5: 2.0, 69_999: 1e-9}}
    with patch.object(tiles, "HEAD_SHARE", head_share):
        assert searched(vectors, 2, measure) == brute.pairs(vectors, 2, measure)


@pytest.mark.parametrize("measure", ["cosine", "jaccard"])
@settings(max_examples=40)
@given(seed=st.integers(0, 2**32), data=st.data())
def test_tiles_that_serve_both_sides_of_a_pair_give_the_same_lists(measure, seed, data):
    chance = random.Random(seed)
    kinds = [{chance.randrange(12): chance.choice([1.0, 2.0]) for _ in range(chance.randint(1, 5))} for _ in range(60)]
    vectors = {key: kinds[int(60 ** chance.random()) - 1] for key in chance.sample(range(200), 100)}
    filters = data.draw(filters_for(vectors, ["group", "across"]))
    with forced("sweep"), patch.object(schedule, "TILE_ROWS", 8):
        found = searched(vectors, 2, measure, **filters)
    assert found == brute.pairs(vectors, 2, measure, allows=brute.filtered_by(**filters))


def test_many_copies_with_the_newest_first_each_find_the_next_ones_of_the_other_source():
    keys = range(20_000)
    across, before = {key: key // 5000 % 2 for key in keys}, {key: -key for key in keys}
    found = searched({key: {0: 1.0} for key in keys}, 2, across=across, before=before)
    assert [pair[:2] for pair in found] == [
        (key, key // 5000 * 5000 + 5000 + i) for key in keys[:15_000] for i in (0, 1)
    ]


def test_clusters_join_two_sets_of_twins_whose_first_rows_have_one_label():
    # Rows of one set are too far apart to pair, but each pairs with the other set's.
    vectors = {key: {0: 1.0, 10 + key: 1.0} for key in range(4)} | {key: {0: 2.0, 10 + key: 0.1} for key in range(4, 8)}
    across = dict(enumerate([0, 0, 0, 1, 0, 0, 0, 2]))
    table, search = table_of(vectors, across=across), Search("dot", 2.0)
    expected = brute.pairs(vectors, "all", "dot", 2.0, allows=brute.filtered_by(across=across))
    with patch.object(twins, "RARE_ROWS", 1):
        links = rows_of(reaching(search, table, [table], 100, max_duplicates=2))
    assert (3, 7, 2.0) in links
    assert brute.clusters(vectors, links) == brute.clusters(vectors, expected)


def test_clusters_reach_every_copy_under_two_filters_with_few_links():
    keys = range(300)
    filters = {"across": {key: key % 2 for key in keys}, "before": {key: key % 3 for key in keys}}
    table = table_of({key: {0: 1.0} for key in keys}, **filters)
    links = rows_of(reaching(Search(threshold=0.9), table, [table], 10_000, max_duplicates=2))
    assert len(links) == 300 * 2 * 2  # Two copies for each of the two other times.
    assert {size for *_, size in brute.clusters(keys, links)} == {300}


def test_twins_whose_distances_differ_only_by_the_order_of_a_sum():
    # Each row's own term lies before or after the query's own, and at this size the last digit is kept.
    chance = random.Random(3)
    for _ in range(20):
        shared, own = 5e3 * chance.random(), 5e3 * chance.random()
        vectors = {key: {0: shared, 100 - key: own} for key in range(1, 40)} | {0: {0: 1.0, 80: 5e3 * chance.random()}}
        assert searched(vectors, 2, "manhattan") == brute.pairs(vectors, 2, "manhattan")


@every_measure
@pytest.mark.parametrize("own_weight", [0.0, 0.7])
def test_copies_and_templates_leave_few_rows_to_sweep(measure, own_weight):
    vectors = {key: {0: 0.3, 1: 0.4} | ({10 + key: own_weight} if own_weight else {}) for key in range(5000)}
    swept, tile_of = [], tiles.tile_of
    with (
        patch.object(schedule, "tile_of", lambda *given: swept.append(len(given[2])) or tile_of(*given)),
        forced("sweep"),
    ):
        found = searched(vectors, 3, measure)
    assert [pair[1] for pair in found if pair[0] in (1, 4999)] == [0, 2, 3, 0, 1, 2]
    assert swept == [1]


@pytest.mark.parametrize(
    ("measure", "value"),
    [
        ("cosine", 2 / 3),
        ("jaccard", 1 / 3),
        ("dice", 2 / 3),
        ("manhattan", 4),
        ("euclidean", 2),
        ("dot", 4),
        ("bm25", 4),
        ("containment", 1 / 2),
    ],
)
def test_each_measure_on_a_pair_worked_by_hand(measure, value):
    found = searched({1: {0: 1, 2: 2, 3: 1}, 2: {0: 2, 1: 1, 2: 1}}, 1, measure)
    assert found == [(1, 2, 1, round(value, 12)), (2, 1, 1, round(value, 12))]


@pytest.mark.parametrize(
    ("measure", "parts"),
    [
        ("cosine", [6 / 19, 2 / 19]),
        ("jaccard", [2 / 13, 1 / 13]),
        ("dice", [1 / 4, 1 / 4]),
        ("manhattan", [4, 2]),
        ("euclidean", [12, 4]),
        ("dot", [6, 2]),
        ("containment", [2 / 7, 1 / 7]),
    ],
)
def test_shared_terms_come_weightiest_first(measure, parts):
    table = table_of({1: {0: 1, 2: 3, 3: 3}, 2: {0: 2, 1: 3, 2: 2, 5: 1, 6: 1}})
    for most in (1, 5):
        shared = rows_of(nearest(Search(measure, explain=most), table, [table], 1))[0][-1]
        assert [each["index"] for each in shared] == ([0, 2] if measure == "dice" else [2, 0])[:most]
        assert [each["contribution"] for each in shared] == pytest.approx(parts[:most])


def test_containment_is_the_share_of_the_query():
    assert searched({1: {0: 1, 2: 2, 3: 1}, 2: {0: 1, 2: 1}}, 1, "containment") == [(1, 2, 1, 0.5), (2, 1, 1, 1.0)]


@every_measure
@given(vectors=corpora())
@settings(max_examples=20)
def test_given_pairs_are_scored_with_zeros_and_empty_vectors(measure, vectors):
    left = [*vectors.values(), {}]
    right = left[1:2] + left[:0:-1]
    kinds = pa.schema({"indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())})
    sides = (
        pa.table([[sorted(row) for row in side], [[row[term] for term in sorted(row)] for row in side]], schema=kinds)
        for side in (left, right)
    )
    found, is_distance = score_pairs(Search(measure, explain=100), *sides).to_pylist(), measure in brute.DISTANCES
    for a, b, pair in zip(left, right, found, strict=True):
        assert pair["score"] == (brute.score(measure, a, b) if is_distance or (a and b) else 0)
        assert {each["index"] for each in pair["shared_terms"]} == a.keys() & b.keys()
        total = sum(each["contribution"] for each in pair["shared_terms"])
        assert is_distance or total == pytest.approx(pair["score"], abs=1e-12)


@every_measure
@given(vectors=corpora())
@settings(max_examples=10)
def test_a_measure_that_claims_symmetry_scores_a_pair_alike_from_both_sides(measure, vectors):
    scores = {(a, b): score for a, b, _, score in searched(vectors, 100, measure)}
    assert not MEASURES[measure].is_symmetric or scores == {(b, a): score for (a, b), score in scores.items()}
