"""Pairs and clusters through the Python API, against brute force."""

import math
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tests import brute
from tests.support import made_up_texts
from tfidf_spark import InputError, Tfidf, duplicate_clusters, similar_pairs
from tfidf_spark.dataflow.frames import map_tables, schema_of
from tfidf_spark.kernels.hashing import spark_hashes
from tfidf_spark.search import delivery, plan, tasks
from tfidf_spark.stages.clusters import clusters_of

LOOSELY = {"ignore_row_order": True, "ignore_nullable": True}
PAIRS = "id long, neighbor_id long, rank int, score double"
VECTORS = "id long, indices array<int>, values array<double>"


def frame_of(spark, vectors):
    return spark.createDataFrame(
        [(key, sorted(row), [row[index] for index in sorted(row)]) for key, row in vectors.items()], VECTORS
    )


def fitted(frame, **options):
    return Tfidf(**{"weighting": "sklearn", **options}).fit(frame).transform(frame)


@pytest.fixture(scope="module")
def vectors():
    return brute.textbook_vectors(dict(enumerate(made_up_texts(120))))[1]


@pytest.mark.parametrize(
    ("measure", "k", "threshold"),
    [("cosine", 3, {}), ("jaccard", "all", {"min_score": 0.3}), ("euclidean", 2, {"max_distance": 1.0})],
)
def test_pairs_over_many_tasks_and_blocks(spark, vectors, measure, k, threshold):
    found = similar_pairs(frame_of(spark, vectors), measure=measure, top_k=k, task_memory="48k", **threshold)
    expected = brute.pairs(vectors, k, measure, *threshold.values())
    assert_df_equality(found, spark.createDataFrame(expected, PAIRS), **LOOSELY)


def test_one_partition_and_seven_give_the_same_rows(docs):
    frame = docs(*made_up_texts(100, seed=1))
    one, seven = fitted(frame.coalesce(1)), fitted(frame.repartition(7), task_memory="64k")
    assert_df_equality(one, seven, **LOOSELY)
    assert_df_equality(similar_pairs(one), similar_pairs(seven, task_memory="256k"), **LOOSELY)


@pytest.mark.parametrize(
    ("texts", "fitting", "searching", "expected"),
    [
        (["oak elm", "oak ash", "", "!!"], {}, {}, [(1, 2, 0.383322), (2, 1, 0.383322)]),
        (["yew", "fig", "yew", "one two three four five six"], {"ngram_range": (5, 5)}, {}, []),
        (["K7", "K7", "M2"], {"analyzer": "char"}, {}, [(1, 2, 1), (2, 1, 1)]),
        (["grant", "local", "oak"], {}, {}, []),
        (["oak elm ash"] * 2, {}, {"min_score": 1}, [(1, 2, 1), (2, 1, 1)]),
        (
            ["oak elm"] * 5,
            {},
            {"top_k": 2},
            [(a, b, 1) for a, both in enumerate([(2, 3), (1, 3), (1, 2), (1, 2), (1, 2)], 1) for b in both],
        ),
        (["oak"] * 3, {}, {"top_k": 2**31}, [(a, b, 1) for a in (1, 2, 3) for b in (1, 2, 3) if a != b]),
    ],
)
def test_inputs_on_which_other_tools_fail(docs, texts, fitting, searching, expected):
    found = similar_pairs(fitted(docs(*texts), **fitting), **searching)
    assert sorted(found.select("id", "neighbor_id", F.round("score", 6)).collect()) == expected


@pytest.mark.local_cluster
def test_groups_large_and_small_and_null(spark, vectors):
    groups = {key: "big" if key % 2 else None if key % 10 == 0 else str(key % 14) for key in vectors}
    grouped = frame_of(spark, vectors).join(spark.createDataFrame(list(groups.items()), "id long, shop string"), "id")
    found = similar_pairs(grouped, within="shop", top_k=3, task_memory="96k")
    rows = [(*pair, groups[pair[0]], groups[pair[1]]) for pair in brute.pairs(vectors, 3, groups=groups)]
    assert_df_equality(found, spark.createDataFrame(rows, PAIRS + ", shop string, neighbor_shop string"), **LOOSELY)


@pytest.mark.parametrize("shuffle_cost", [0, math.inf])
@pytest.mark.parametrize("shape", [(2, 3), (3, 1)])
def test_grids_of_slices_and_shards_streamed_or_shuffled(spark, vectors, monkeypatch, shuffle_cost, shape):
    monkeypatch.setattr(delivery, "_SHUFFLE_COST", shuffle_cost)
    monkeypatch.setattr(plan, "grid_for", lambda *_, **__: shape)
    groups = {key: str(key % 2) if key > 5 else "small" for key in vectors}
    grouped = frame_of(spark, vectors).join(spark.createDataFrame(list(groups.items()), "id long, shop string"), "id")
    found = similar_pairs(grouped, within="shop", top_k=3, task_memory="96k")
    assert sorted(found.drop("shop", "neighbor_shop").collect()) == brute.pairs(vectors, 3, groups=groups)


@pytest.mark.parametrize(
    ("queries", "rows", "expected"),
    [(10**6, 10**6, (16, 1)), (100, 10**7, (1, 16)), (10**7, 100, (32, 1)), (10**5, 10**7, (1, 14)), (50, 50, (1, 1))],
)
def test_the_larger_side_is_the_one_that_is_cut(queries, rows, expected):
    least_slices, segments = math.ceil(queries / 400_000), math.ceil(rows / 60_000)
    assert plan.grid_for(queries, rows, least_slices, segments, cores=16) == expected


@pytest.mark.parametrize("order", [lambda: (F.desc("side"), F.desc("number")), lambda: [F.xxhash64("side", "number")]])
def test_the_order_in_which_spark_delivers_blocks_changes_no_row(spark, vectors, monkeypatch, order):
    """The worst order has every indexed block before any query, and both sides backwards."""

    def deliver(*given):
        blocks = delivery.deliver(*given)
        return replace(blocks, source=blocks.frame.sortWithinPartitions("bucket", *order()))

    monkeypatch.setattr(tasks, "deliver", deliver)
    found = similar_pairs(frame_of(spark, vectors).repartition(5), top_k=3, task_memory="96k")
    assert sorted(found.collect()) == brute.pairs(vectors, 3)


def test_buckets_are_sent_to_partitions_by_sparks_own_hash(spark):
    found = spark.range(1000).select(F.hash(F.col("id").cast("int"))).collect()
    assert spark_hashes(np.arange(1000)).tolist() == [row[0] for row in found]


def test_a_kernels_table_may_have_more_rows_than_a_batch(spark):
    def numbered(_):
        yield pa.table({"n": range(70_000), "word": [f"w{n}" if n % 7 else None for n in range(70_000)]})

    found = map_tables(spark.range(0, 1, 1, 1), numbered, schema_of(n=T.LongType(), word=T.StringType()))
    expected = F.when(F.col("n") % 7 != 0, F.concat(F.lit("w"), "n"))
    assert found.where(F.col("word").eqNullSafe(expected)).count() == 70_000


def test_against_another_corpus_equal_ids_are_different_documents(spark, vectors):
    few = {key: vectors[key] for key in range(10)}
    others = frame_of(spark, vectors).withColumn("id", F.col("id").cast("decimal(20, 0)"))
    assert sorted(similar_pairs(frame_of(spark, few), others, top_k=2).collect()) == brute.pairs(few, 2, others=vectors)


def test_unique_pairs_keep_the_better_rank(spark, vectors):
    best = {}
    for a, b, rank, score in brute.pairs(vectors, 3):
        best[min(a, b), max(a, b), score] = min(rank, best.get((min(a, b), max(a, b), score), rank))
    expected = spark.createDataFrame([(a, b, rank, score) for (a, b, score), rank in best.items()], PAIRS)
    assert_df_equality(similar_pairs(frame_of(spark, vectors), top_k=3, unique_pairs=True), expected, **LOOSELY)


def test_shared_terms_add_up_to_the_cosine(docs):
    texts = made_up_texts(40)
    model = Tfidf().fit(frame := docs(*texts))
    found = similar_pairs(model.transform(frame), top_k=2, explain=1000, model=model, task_memory="32k").collect()
    assert len(found) > 60
    for pair in found:
        parts = [each["contribution"] for each in pair["shared_terms"]]
        shared = set(texts[pair["id"] - 1].split()) & set(texts[pair["neighbor_id"] - 1].split())
        assert {each["term"] for each in pair["shared_terms"]} == shared
        assert (sum(parts), parts) == (pytest.approx(pair["score"]), sorted(parts, reverse=True))


@pytest.mark.parametrize(
    "row", [([2, 1], [1.0, 1.0]), ([1], [-1.0]), ([1], [float("nan")]), ([1, 2], [1.0]), ([-1], [1.0])]
)
def test_a_malformed_vector_is_named(spark, row):
    with pytest.raises(InputError, match="vector of 2 is malformed"):
        similar_pairs(spark.createDataFrame([(1, [1, 2], [1.0, 0.0]), (2, *row)], VECTORS))


@pytest.mark.local_cluster
def test_clusters_connect_all_pairs_at_the_threshold(spark, vectors):
    expected = brute.clusters(vectors, brute.pairs(vectors, "all", threshold=0.5))
    found = duplicate_clusters(frame_of(spark, vectors), min_score=0.5, task_memory="128k")
    assert_df_equality(found, spark.createDataFrame(expected, "id long, cluster_id long, size long"), **LOOSELY)


def test_a_long_chain_takes_few_rounds(spark, monkeypatch):
    from tfidf_spark.stages import clusters

    depths, labels = [], clusters._labels
    monkeypatch.setattr(clusters, "_labels", lambda *given: depths.append(given[2]) or labels(*given))
    chain = spark.range(1999).withColumn("neighbor_id", F.col("id") + 1).where("id != 999")
    found = clusters_of(spark.range(2001), chain, task_memory=100 * 512).groupBy("cluster_id", "size").count()
    assert sorted(found.collect()) == [(0, 1000, 1000), (1000, 1000, 1000), (2000, 1, 1)]
    assert 1 < max(depths) <= 8
