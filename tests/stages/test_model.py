"""Models in Python: new terms, saving, and the ways into MLlib and SciPy."""

import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import IDF, CountVectorizer, Normalizer
from sklearn.feature_extraction.text import TfidfVectorizer

from tests import brute
from tests.conftest import SESSION
from tests.support import sample_texts, snapshot, vectors_in
from tfidf_spark import InputError, Tfidf, TfidfModel, similar_pairs


def test_the_callers_settings_are_left_alone(spark, docs):
    before, frame = spark.sql("SET").collect(), docs("oak elm", "oak ash", "fir")
    assert similar_pairs(Tfidf().fit(frame).transform(frame)).count() == 2
    assert spark.sql("SET").collect() == before


def test_new_terms_are_left_out_unless_asked_for(docs):
    model = Tfidf(weighting="sklearn").fit(known := docs("harbor bakery", "maple garage"))
    new = docs("harbor bakery equipment leasing")
    found = [
        similar_pairs(model.transform(new, new_terms=asked), model.transform(known)).collect()
        for asked in (False, True)
    ]
    assert [round(pairs[0]["score"], 6) for pairs in found] == [1, 0.707107]


def test_a_saved_model_gives_the_same_vectors_and_replaces_only_a_model(docs, tmp_path):
    frame = docs(*sample_texts())
    model = Tfidf(weighting="bm25", stop_words="english", stem="english", min_df=2).fit(frame)
    model.save(tmp_path / "model")
    assert vectors_in(TfidfModel.load(tmp_path / "model").transform(frame, new_terms=True)) == vectors_in(
        model.transform(frame)
    )
    with pytest.raises(InputError, match="earlier output"):
        model.save(tmp_path / "model")
    before = snapshot(tmp_path / "model")
    with pytest.raises(InputError, match="not an output"):
        model.save(tmp_path, overwrite=True)
    assert snapshot(tmp_path / "model") == before


def test_mllibs_numbers(spark, docs):
    model = Tfidf(weighting="mllib").fit(frame := docs(*sample_texts()))
    terms = dict(model.vocabulary.select("index", "term").collect())
    ours = dict(model.to_mllib(model.transform(frame)).collect())
    tokens = spark.createDataFrame(list(enumerate(map(brute.words, sample_texts()), 1)), "id long, words array<string>")
    counter = CountVectorizer(inputCol="words", outputCol="counts").fit(tokens)
    counts, names = counter.transform(tokens), counter.vocabulary
    for key, theirs in (
        IDF(inputCol="counts", outputCol="weights").fit(counts).transform(counts).select("id", "weights").collect()
    ):
        expected = {names[index]: value for index, value in zip(theirs.indices, theirs.values, strict=True) if value}
        assert ours[key].size == len(names)
        assert dict(zip(map(terms.get, ours[key].indices), ours[key].values, strict=True)) == pytest.approx(
            expected, abs=1e-9
        )


def test_a_scipy_matrix_with_scikit_learns_numbers(docs):
    model = Tfidf(weighting="sklearn", token_pattern=r"\b\w\w+\b").fit(frame := docs(*sample_texts()))
    ids, matrix = model.to_scipy(model.transform(frame))
    terms = [row["term"] for row in model.vocabulary.orderBy("index").collect()]
    assert ids == list(range(1, 21))
    assert matrix.toarray() == pytest.approx(
        TfidfVectorizer(vocabulary=terms).fit_transform(sample_texts()).toarray(), abs=1e-9
    )


def test_a_stage_of_a_pipeline(spark, tmp_path):
    frame = spark.createDataFrame([("oak oak elm", 0.0), ("oak", 1.0), (None, 2.0)], "text string, label double")
    stages = [
        Tfidf(weighting="counts", features_column="counts"),
        Normalizer(inputCol="counts", outputCol="shares", p=1),
    ]
    pipeline = Pipeline(stages=stages).fit(frame)
    if SESSION != "connect":  # Spark Connect saves only the stages that its server knows.
        pipeline.save(str(tmp_path / "pipeline"))
        pipeline = PipelineModel.load(str(tmp_path / "pipeline"))
    found = {row["label"]: list(row["shares"].toArray()) for row in pipeline.transform(frame).collect()}
    assert found == {0: pytest.approx([2 / 3, 1 / 3]), 1: [1, 0], 2: [0, 0]}
