"""`--pairs`."""

from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfidf_spark
from tests import brute
from tests.support import made_up_texts, pairs_in, rows, vectors_in, write_parquet
from tfidf_spark import InputError, similar_pairs
from tfidf_spark.kernels.measures import MEASURES


def scored(listed, vectors, others, measure="cosine", threshold=None, k=None):
    """The definition, as sorted (id, neighbor_id, rank, score)."""
    sign, lists = (1 if measure in brute.DISTANCES else -1), defaultdict(list)
    for own, other in set(listed):
        a, b = vectors[own], others[other]
        score = brute.score(measure, a, b) if (a and b) or sign > 0 else 0.0
        if threshold is None or sign * score <= sign * threshold:
            lists[own].append((sign * score, other))
    return sorted(
        (own, other, rank, abs(score))
        for own, found in lists.items()
        for rank, (score, other) in enumerate(sorted(found)[:k], 1)
    )


def test_a_csv_names_typed_ids_and_every_pair_is_scored_once(run, tmp_path):
    texts = [*made_up_texts(14, words=30), "alone", ""]
    listed = [*((1, other) for other in range(1, 17)), (2, 1), (2, 1), (16, 3)]
    (file := tmp_path / "pairs.csv").write_text("label,Neighbor_ID,id\n" + "".join(f"x,{b},{a}\n" for a, b in listed))
    output, _ = run(texts, pairs=file, explain=100)
    vectors = vectors_in(output / "vectors")
    assert pairs_in(output) == scored(listed, vectors, vectors)
    assert {(1, 15, 0), (16, 3, 0), (1, 1, 1)} < set(rows(output / "pairs", "id", "neighbor_id", "score"))
    for own, other, score, terms in rows(output / "pairs", "id", "neighbor_id", "score", "shared_terms"):
        assert {each["term"] for each in terms} == set(texts[own - 1].split()) & set(texts[other - 1].split())
        assert sum(each["contribution"] for each in terms) == pytest.approx(score)
    with pytest.raises(InputError, match="cannot be extended"):
        run(texts, extend=output)


VECTORS = st.lists(st.dictionaries(st.integers(0, 5), st.sampled_from([0.5, 1.0, 3.0])), min_size=4, max_size=4)


@pytest.mark.slow
@settings(max_examples=12)
@given(
    VECTORS,
    st.none() | VECTORS,
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=6),
    st.sampled_from(sorted(MEASURES.keys() - {"bm25"})),
    st.sampled_from([None, 0, 0.5, 1]),
    st.sampled_from([None, 2]),
)
def test_listed_pairs_equal_their_definition(spark, vectors, others, listed, measure, threshold, k):
    def frame(each):
        cells = [(key, sorted(row), [row[index] for index in sorted(row)]) for key, row in enumerate(each)]
        return spark.createDataFrame(cells, "id long, indices array<int>, values array<double>")

    options = {"measure": measure, "top_k": k, "max_distance" if measure in brute.DISTANCES else "min_score": threshold}
    pairs = spark.createDataFrame(listed, "id int, neighbor_id string")
    found = similar_pairs(frame(vectors), others and frame(others), pairs=pairs, **options)
    assert sorted(found.collect()) == scored(listed, vectors, others or vectors, measure, threshold, k)


@pytest.mark.slow
def test_listed_pairs_can_be_matched_clustered_or_none(spark, docs):
    trees = docs("oak elm", "oak elm", "oak elm", "fir")
    listed = spark.createDataFrame([(1, 2), (3, 2), (3, 4)], "id long, neighbor_id long")
    matches = tfidf_spark.run(trees, against=trees, pairs=listed, one_to_one=True).pairs
    assert sorted(matches.collect()) == [(1, 2, 1, 1), (3, 4, 2, 0)]
    clusters = tfidf_spark.run(trees, pairs=listed.where("id = 3"), clusters=True, min_score=0.9).clusters
    assert sorted(clusters.collect()) == [(1, 1, 1), (2, 2, 2), (3, 2, 2), (4, 4, 1)]
    assert tfidf_spark.run(trees, pairs=listed.limit(0)).manifest.notes == ["There is no pair: --pairs lists none."]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,neighbor_id\n1,x\n1,1\n2,\n", "'neighbor_id' of --pairs has ids that no document of OTHER has: '', '1'. "),
        slow("id,neighbor_id\n1.5,x\none,x\n3,x\n", "no document of INPUT has: '1.5', '3', 'one'. Remove"),
        slow("id,neighbor_id\n,x\n", "^--pairs: .* pairs.csv:1 has no id .* Give each pair an id"),
        slow("id,other\n1,x\n", "^--pairs: pairs.csv has no column 'neighbor_id'.* Give each pair an id"),
        slow("left,neighbor_id\n1,x\n", "^--pairs: The input has no column 'id'. Give each pair an id"),
    ],
)
def test_a_bad_list_publishes_nothing(run, tmp_path, content, message):
    (file := tmp_path / "pairs.csv").write_text(content)
    other = write_parquet(tmp_path / "other.parquet", ["oak"], ["x"])
    with pytest.raises(InputError, match=message):
        run(["oak", "elm"], tmp_path / "out", against=other, pairs=file)
    assert not (tmp_path / "out").exists()


def test_the_list_is_safe_from_the_output(run, tmp_path):
    file = write_parquet(tmp_path / "out/pairs.parquet", ["1"], neighbor_id=[2])
    with pytest.raises(InputError, match="overlaps"):
        run(["oak", "elm"], tmp_path / "out", pairs=file, overwrite=True)
