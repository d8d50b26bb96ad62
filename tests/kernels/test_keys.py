"""The keys that send documents to buckets, fingerprints, and the verdicts of `dedupe`."""

from collections import Counter
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests import brute
from tfidf_spark.kernels import hashing
from tfidf_spark.kernels.greedy import DROPPED, KEPT, UNDECIDED, decide
from tfidf_spark.kernels.search.keys import first_copies, heaviest_keys, prefix_keys
from tfidf_spark.kernels.search.lists import as_lists, best_of_lists
from tfidf_spark.kernels.search.neighbors import Search
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.search.tuning import KeyCounts, count_found, plans_for, plans_that_reach

VECTORS = st.lists(st.dictionaries(st.integers(0, 7), st.sampled_from([0.25, 1.0, 3.0]), min_size=1), min_size=2)


def table_of(vectors, **columns):
    indices = pa.array([sorted(row) for row in vectors], pa.list_(pa.int32()))
    values = [[row[index] for index in sorted(row)] for row in vectors]
    return pa.table({"id": range(len(vectors)), "indices": indices, "values": values, **columns})


def by_row(keys, count):
    return [keys.terms[keys.rows == row].tolist() for row in range(count)]


@pytest.mark.parametrize("measure", ["cosine", "jaccard", "dice", "manhattan", "euclidean"])
@given(vectors=VECTORS, own_weights=st.lists(st.sampled_from([0.25, 3.0]), max_size=4))
def test_a_pair_shares_a_key_at_a_threshold_that_it_only_just_reaches(measure, vectors, own_weights):
    vectors = [
        row | {8 + number: weight} for number, (row, weight) in enumerate(zip(vectors, own_weights, strict=False))
    ] + vectors[len(own_weights) :]
    for a, b in list(combinations(range(len(vectors)), 2))[:10]:
        if (threshold := brute.score(measure, vectors[a], vectors[b])) or measure in brute.DISTANCES:
            keys = by_row(prefix_keys(Search(measure, threshold), 8, table_of(vectors)), len(vectors))
            assert set(keys[a]) & set(keys[b])
            assert max(keys[a]) < 8


def test_a_prefix_has_just_the_terms_that_the_threshold_leaves_room_to_miss():
    table = table_of([dict.fromkeys(range(10), 1.0)])
    assert by_row(prefix_keys(Search("jaccard", 0.8), 99, table), 1) == [[7, 8, 9]]
    assert by_row(prefix_keys(Search("jaccard", 0.8), 7, table), 1) == [[]]


@given(vectors=VECTORS, most=st.integers(1, 5))
def test_the_heaviest_keys_are_the_heaviest_shared_terms(vectors, most):
    expected = [sorted((term for term in row if term < 6), key=lambda term: (-row[term], -term)) for row in vectors]
    assert by_row(heaviest_keys(most, 6, table_of(vectors)), len(vectors)) == [terms[:most] for terms in expected]


def test_only_the_first_copies_in_each_group_stay():
    table = table_of([{1: 1.0}] * 5 + [{1: 2.0}], group=[b"a", b"a", b"a", None, b"b", b"a"]).take([2, 1, 0, 3, 4, 5])
    assert first_copies(table, 2)["id"].to_pylist() == [1, 0, 3, 4, 5]


@given(st.lists(st.sampled_from([0, 1, 64, 128, 2**63, 2**64 - 1])))
def test_integers_are_numbered_in_order_of_appearance(integers):
    numbers, firsts = hashing.factorize_integers(np.array(integers, np.uint64))
    distinct = list(dict.fromkeys(integers))
    assert numbers.tolist() == list(map(distinct.index, integers))
    assert firsts.tolist() == list(map(integers.index, distinct))


@pytest.mark.parametrize("do_hashes_collide", [False, True])
@given(texts=st.lists(st.sampled_from(["oak", "elm", "", "é", None])))
def test_texts_are_told_apart_even_where_their_hashes_collide(do_hashes_collide, texts):
    with pytest.MonkeyPatch.context() as patch:
        if do_hashes_collide:
            patch.setattr(hashing, "hashes_of", lambda values: np.zeros(len(values), np.uint64))
        numbers, distinct = hashing.factorize_texts(pa.array(texts, pa.string()))
    assert (distinct.to_pylist(), distinct.take(numbers).to_pylist()) == (list(dict.fromkeys(texts)), texts)


@pytest.mark.parametrize("sign", [1, -1])
@given(met=st.lists(st.tuples(st.sampled_from("pq"), st.sets(st.sampled_from("abcdefg"), min_size=1)), min_size=1))
def test_overlapping_lists_merge_into_the_best_of_all_that_a_query_met(sign, met):
    def best_three(query, neighbors):
        ordered = sorted(neighbors, key=lambda other: (-sign * (ord(other) % 3), other))[:3]
        return [
            {"id": query, "neighbor_id": other, "rank": rank, "score": float(ord(other) % 3)}
            for rank, other in enumerate(ordered, 1)
        ]

    found = pa.Table.from_pylist([pair for each in met for pair in best_three(*each)])
    everyone = {query: set().union(*(others for own, others in met if own == query)) for query, _ in met}
    expected = [pair for each in everyone.items() for pair in best_three(*each)]
    assert best_of_lists(as_lists(found, 3, sign), 3, sign).to_pylist() == expected


@given(
    texts=st.lists(st.lists(st.sampled_from("abc"), max_size=7), min_size=1),
    sizes=st.sampled_from([(1, 2), (3, 3), (2, 4)]),
)
@pytest.mark.parametrize("gives_fingerprints", [False, True])
def test_ngrams_are_shared_as_their_words_are_and_a_short_text_is_one(texts, sizes, gives_fingerprints):
    def grams(words):
        runs = [words[at : at + n] for n in range(sizes[0], sizes[1] + 1) for at in range(len(words) - n + 1)]
        return Counter(map(tuple, runs or filter(None, [words])))

    analyzer = Analyzer(ngram_range=sizes, keeps_short_texts=True, gives_fingerprints=gives_fingerprints)
    counts, expected = analyzer.count(pa.array(map(" ".join, texts)))[0], list(map(grams, texts))
    assert (counts @ counts.T).toarray().tolist() == [
        [sum(a[each] * b[each] for each in a) for b in expected] for a in expected
    ]


@given(edges=st.sets(st.tuples(st.integers(0, 9), st.integers(0, 9))), length=st.integers(1, 10))
@example(edges={(0, 1), (0, 2), (1, 3), (2, 3), (3, 4)}, length=2)
def test_a_verdict_from_short_lists_is_that_of_whole_ones(edges, length):
    earlier = [sorted({min(edge) for edge in edges if max(edge) == own > min(edge)}, reverse=True) for own in range(10)]
    expected = []
    for others in earlier:
        expected.append(DROPPED if any(expected[other] == KEPT for other in others) else KEPT)
    pairs = [(own, other, rank == length) for own in range(10) for rank, other in enumerate(earlier[own][:length], 1)]
    later, others, ends = np.array(pairs, np.int64).reshape(-1, 3).T.copy()
    decide(later, others, ends > 0, verdicts := np.full(10, KEPT, np.int8))
    assert all(found in (right, UNDECIDED) for found, right in zip(verdicts, expected, strict=True))
    assert length < 10 or verdicts.tolist() == expected


def test_a_plan_reaches_the_recall_only_if_both_ends_have_the_key_early_enough():
    ids = np.arange(500)
    truth = pa.table({"id": ids, "neighbor_id": ids})
    asking = pa.table({"id": ids, "key": ids, "place": np.where(ids % 2, 0, 5)})
    indexed = pa.table({"id": ids, "key": ids, "place": np.full(500, 2)})
    assert min(plans_that_reach(plans_for(False), 0.4, truth, asking, indexed)) == KeyCounts(1, 3)
    assert min(plans_that_reach(plans_for(False), 0.49, truth, asking, indexed)) == KeyCounts(6, 3)
    assert min(plans_that_reach(plans_for(True), 0.49, truth, asking, indexed)) == KeyCounts(6, 6)
    assert not list(plans_that_reach(plans_for(False), 0.999, truth, asking, indexed))


def test_a_neighbour_that_ties_with_the_last_counts_as_found():
    truth = pa.table({"id": [1, 1, 2, 2], "score": [0.9, 0.5, 0.8, 0.7]})
    found = pa.table({"id": [1, 1, 2, 2], "score": [0.9, 0.5, 0.8, 0.6]})
    assert (count_found(found, truth, is_distance=False), count_found(truth, found, is_distance=True)) == (3, 4)
