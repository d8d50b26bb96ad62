"""`--one-to-one`."""

import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.sql import functions as F

from tests import brute
from tests.support import made_up_texts, pairs_in, vectors_in, write_parquet
from tfidf_spark.dataflow.blocks import to_blocks
from tfidf_spark.kernels.matching import matched
from tfidf_spark.stages.matching import one_to_one


def greedy(pairs, sign=-1):
    """The definition, for rows that start with id and neighbor_id and end with the score."""
    kept, lefts, rights = [], set(), set()
    for pair in sorted(pairs, key=lambda pair: (sign * pair[-1], pair[0], pair[1])):
        if pair[0] not in lefts and pair[1] not in rights:
            kept.append(pair)
            lefts.add(pair[0])
            rights.add(pair[1])
    return sorted(kept)


@given(st.lists(st.tuples(st.integers(0, 16), st.integers(0, 23)), unique=True), st.integers(1, 9))
def test_a_pair_is_kept_if_both_its_ends_are_free_at_its_turn(pairs, batch):
    ends = np.array(pairs, np.int64).reshape(-1, 2)
    table = pa.table({"left": ends[:, 0], "right": ends[:, 1]})
    found = matched((table[start : start + batch] for start in range(0, len(table), batch)), 17, 24)
    expected = greedy([(*pair, -place) for place, pair in enumerate(pairs)])
    assert sorted(tuple(row.values()) for part in found for row in part.to_pylist()) == [row[:2] for row in expected]


def matches(spark, pairs, task_memory=1 << 30):
    def blocks(rows, schema):
        return to_blocks(spark.createDataFrame(rows, schema).repartition(3)).materialize()

    corpora = [
        blocks(sorted({(pair[end],) for pair in pairs}), f"id {kind}") for end, kind in enumerate(["string", "int"])
    ]
    scored = blocks(pairs, "id string, neighbor_id int, score double")
    return sorted(map(tuple, one_to_one(scored, corpora, F.desc("score"), task_memory).to_rows().collect()))


def test_a_document_whose_best_match_is_taken_gets_its_next(spark):
    pairs = [("a", 1, 0.9), ("b", 1, 0.8), ("b", 2, 0.7), ("c", 2, 0.6)]
    assert matches(spark, pairs) == [("a", 1, 0.9), ("b", 2, 0.7)]


@pytest.mark.slow
@settings(max_examples=8)
@given(st.dictionaries(st.tuples(st.sampled_from("aBé😀～"), st.integers(-2, 11)), st.sampled_from([0.0, 0.5, 1.0])))
def test_ties_go_by_id_and_then_by_neighbor_id(spark, scores):
    pairs = [(*ends, score) for ends, score in scores.items()]
    assert matches(spark, pairs) == greedy(pairs)


@pytest.mark.slow
@pytest.mark.local_cluster
def test_a_long_chain_and_many_ties_in_tasks_that_hold_little(spark):
    chain = [(f"c{link // 2}", (link + 1) // 2, 1 - link / 2**20) for link in range(100_000)]
    ties = [(f"t{left}", -right, 0.99) for left in range(200) for right in range(1, 200)]
    pairs = random.Random(0).sample(chain + ties, len(chain + ties))
    assert matches(spark, pairs, 1 << 18) == greedy(pairs)


@pytest.mark.parametrize("measure", ["cosine", pytest.param("euclidean", marks=pytest.mark.slow)])
def test_a_run_chooses_among_its_top_k_and_keeps_their_ranks(run, tmp_path, measure):
    other = write_parquet(tmp_path / "other.parquet", made_up_texts(50, 1, 20, 5))
    output, _ = run(made_up_texts(60, 2, 20, 5), against=other, one_to_one=True, top_k=3, measure=measure)
    best = brute.pairs(vectors_in(output / "vectors"), 3, measure, others=vectors_in(output / "against_vectors"))
    assert pairs_in(output) == greedy(best, 1 if measure in brute.DISTANCES else -1)
    assert {rank for _, _, rank, _ in pairs_in(output)} == {1, 2, 3}
