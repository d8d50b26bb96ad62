"""Values keep their meaning: groups across types, inputs that change, and vectors of different models."""

import random
from datetime import date, datetime
from decimal import Decimal

import pytest
from pyspark.sql import functions as F

from tests import brute
from tests.support import made_up_texts, pairs_in, vectors_in
from tfidf_spark import InputError, Tfidf, similar_pairs


def in_groups(spark, kind, values):
    rows = [(key, [0], [1.0], value) for key, value in enumerate(values)]
    return spark.createDataFrame(rows, f"id long, indices array<int>, values array<double>, year {kind}")


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (("int", [2020, 0, None, 7]), ("double", [2020.0, -0.0, None, 7.5])),
        (("decimal(9, 2)", [Decimal("1.50"), Decimal(100), None, Decimal(3)]), ("string", ["1.5", "100", None, "4"])),
        (
            ("date", [date(2024, 1, 1), date(2024, 1, 2), None, date(2024, 1, 3)]),
            ("timestamp_ntz", [datetime(2024, 1, 1), datetime(2024, 1, 2), None, datetime(2024, 1, 3, 5)]),
        ),
    ],
)
def test_equal_values_of_different_types_are_one_group(spark, left, right):
    found = similar_pairs(in_groups(spark, *left), in_groups(spark, *right), within="year")
    assert sorted(found.select("id", "neighbor_id").collect()) == [(0, 0), (1, 1), (2, 2)]


def test_groups_whose_types_cannot_be_compared_are_refused(spark):
    with pytest.raises(InputError, match="int in INPUT and date in OTHER"):
        similar_pairs(in_groups(spark, "int", [2020]), in_groups(spark, "date", [date(2020, 1, 1)]), within="year")


def test_an_input_that_differs_each_time_is_evaluated_once(spark):
    by_chance = F.udf(lambda: random.SystemRandom().random() < 0.5, "boolean").asNondeterministic()
    found = similar_pairs(in_groups(spark, "int", range(60)).where(by_chance()), top_k=100).collect()
    ids = {pair["id"] for pair in found}
    assert len(found) == len(ids) * (len(ids) - 1) > 0
    assert all((pair["year"], pair["neighbor_year"]) == (pair["id"], pair["neighbor_id"]) for pair in found)


def test_vectors_of_different_fits_are_refused(docs):
    trees, tools = docs("oak elm", "oak ash", "fir"), docs("saw axe", "saw awl", "adze")
    of_trees, of_tools = Tfidf().fit(trees), Tfidf().fit(tools)
    with pytest.raises(InputError, match="different models"):
        similar_pairs(of_trees.transform(trees), against=of_tools.transform(tools).where("id > 0"))
    with pytest.raises(InputError, match="different models"):
        similar_pairs(of_trees.transform(trees), explain=1, model=of_tools)
    assert similar_pairs(of_trees.transform(trees), against=Tfidf().fit(trees).transform(trees)).count() == 5


def test_run_gives_every_table_and_publishes_the_same_rows(spark, docs, tmp_path):
    from tfidf_spark import run

    texts = made_up_texts(40)
    result = run(docs(*texts), tmp_path / "out", top_k=2, min_score=0.2, clusters=True)
    vectors, expected = vectors_in(result.vectors), brute.textbook_vectors(dict(enumerate(texts, 1)))[1]
    assert vectors == {key: pytest.approx(row, abs=1e-12) for key, row in expected.items()}
    assert sorted(result.pairs.collect()) == pairs_in(tmp_path / "out") == brute.pairs(vectors, 2, threshold=0.2)
    assert sorted(result.clusters.collect()) == brute.clusters(vectors, brute.pairs(vectors, "all", threshold=0.2))
    assert result.keywords is None


@pytest.mark.slow
def test_documents_whose_batch_would_pass_two_gigabytes_need_no_setting(spark):
    """Spark 3.5 puts 10,000 rows in a batch, whatever their size."""
    text = F.concat(F.lit("oak"), F.col("id") % 2, F.repeat(F.lit(" "), 230_000))
    model = Tfidf().fit(spark.range(0, 9600, 1, 1).withColumn("text", text))
    assert sorted(model.vocabulary.select("term", "df").collect()) == [("oak0", 4800), ("oak1", 4800)]
