"""Buckets by term: the same rows at a threshold, and a stated share of them without one."""

import logging
from itertools import cycle

import pytest

import tfidf_spark
from tests import brute
from tests.support import made_up_texts, vectors_in
from tfidf_spark.search import buckets, costs, plan
from tfidf_spark.stages import recall


@pytest.fixture
def in_buckets(monkeypatch):
    """Only a large corpus would get them."""
    monkeypatch.setattr(buckets, "cheapest_buckets", lambda *_: 3)
    slices = cycle([1, 2])
    monkeypatch.setattr(plan, "grid_for", lambda *_, **__: (next(slices), 1))


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"min_score": 0.5, "top_k": 2, "explain": 1}, marks=pytest.mark.local_cluster),
        {"measure": "jaccard", "min_score": 0.4, "top_k": "all", "within": "shop"},
        pytest.param({"measure": "manhattan", "max_distance": 1.5, "top_k": 3}, marks=pytest.mark.slow),
    ],
)
def test_a_threshold_search_in_buckets_equals_brute_force(spark, in_buckets, options):
    texts = [*made_up_texts(100, seed=4), *["w3 w40 w41"] * 12]
    docs = spark.createDataFrame(
        [(key, text, key % 2) for key, text in enumerate(texts)], "id long, text string, shop int"
    )
    result = tfidf_spark.run(docs, clusters=True, **options)
    vectors, groups = vectors_in(result.vectors), {key: key % 2 for key in range(112)} if "within" in options else None
    search = options.get("measure", "cosine"), options.get("min_score", options.get("max_distance")), None, groups
    found = result.pairs.select("id", "neighbor_id", "rank", "score").collect()
    assert sorted(found) == brute.pairs(vectors, options["top_k"], *search)
    assert sorted(result.clusters.collect()) == brute.clusters(vectors, brute.pairs(vectors, "all", *search))


def test_a_term_that_each_corpus_has_once_is_a_key(docs, in_buckets):
    result = tfidf_spark.run(docs("oak", "elm ash"), against=docs("fir", "oak"), min_score=0.9)
    assert result.pairs.collect() == [(1, 2, 1, 1.0)]


@pytest.mark.slow
def test_buckets_are_chosen_where_they_move_less_and_only_there(docs, caplog):
    texts = made_up_texts(6000, words=20_000)
    frame, tasks = docs(*texts), {}
    for threshold in (0.9, 0.01):
        with caplog.at_level(logging.INFO, "tfidf_spark"):
            tfidf_spark.run(frame, min_score=threshold, top_k=1, task_memory="1m")
        tasks[threshold] = [line for line in caplog.messages if line.startswith("searching for")][-1]
    assert "6,000 documents among 6,000" in tasks[0.01]
    assert "6,000 documents" not in tasks[0.9]


def test_where_exact_search_is_cheaper_a_stated_recall_changes_no_row(docs):
    result = tfidf_spark.run(docs(*made_up_texts(50)), recall=0.5, top_k=2)
    assert sorted(result.pairs.collect()) == brute.pairs(vectors_in(result.vectors), 2)
    assert result.manifest.counts["recall"] == 1


def test_a_stated_recall_is_reached_with_exact_scores_whatever_the_partitions(docs, monkeypatch):
    monkeypatch.setattr(costs.Size, "exhaustive_seconds", lambda _, share=1: 1e6 * share**3)
    frame = docs(*made_up_texts(400, seed=9, words=2000))
    result = tfidf_spark.run(frame, recall=0.6, top_k=3)
    vectors, found = vectors_in(result.vectors), sorted(result.pairs.collect())
    exact = brute.pairs(vectors, 3)
    last = {key: score for key, _, _, score in sorted(exact, key=lambda pair: pair[2])}
    share = sum(score >= last[key] for key, _, _, score in found) / len(exact)
    assert 0.6 <= share < 0.95
    assert result.manifest.counts["recall"] == pytest.approx(share, abs=0.06)
    assert all(score == brute.score("cosine", vectors[a], vectors[b]) for a, b, _, score in found)
    again = tfidf_spark.run(frame.repartition(3), recall=0.6, top_k=3, task_memory="8m")
    assert sorted(again.pairs.collect()) == found


def test_a_long_search_is_announced_with_what_a_stated_recall_would_save(docs, monkeypatch, caplog):
    monkeypatch.setattr(recall, "size_of", lambda *_: costs.Size(10**8, 10**8, 70, 10))
    monkeypatch.setattr(costs.Size, "exhaustive_seconds", lambda _, share=1: 7.2e6 if share < 0.001 else 7.2e6 * share)
    with caplog.at_level(logging.INFO, "tfidf_spark"):
        tfidf_spark.run(docs("oak elm", "oak", "fir"))
    assert "an estimated 2,000.0 core-hours" in caplog.text
    assert "--recall 0.95 would take about" in caplog.text
