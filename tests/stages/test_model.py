"""Models in Python: new terms, saving, Params, and the ways into MLlib and SciPy."""

import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import NaiveBayes
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import IDF, CountVectorizer, Normalizer
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder, TrainValidationSplit
from sklearn.feature_extraction.text import TfidfVectorizer

from tests import brute
from tests.conftest import SESSION
from tests.support import ROOT, sample_texts, snapshot, vectors_in
from tfidf_spark import InputError, Tfidf, TfidfModel, similar_pairs

saves_stages = pytest.mark.skipif(SESSION == "connect", reason="Spark Connect saves only the stages its server knows")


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


def test_options_are_params():
    tfidf = Tfidf(recipe="names", min_df="2")
    assert (tfidf.getOrDefault("min_df"), tfidf.getOrDefault(tfidf.weighting)) == (2, "textbook")
    assert "min_df: drop terms in fewer documents (default: None, current: 2)" in tfidf.explainParams()
    other = tfidf.copy({tfidf.min_df: 3, tfidf.recipe: None}).setParams(stem="english")
    assert (other.settings.min_df, other.settings.analyzer, other.settings.stem) == (3, "word", "english")
    assert (tfidf.settings.min_df, tfidf.settings.analyzer, tfidf.settings.stem) == (2, "char", None)
    tfidf.clear(tfidf.min_df)
    assert tfidf.settings.min_df is None
    with pytest.raises(InputError, match=r"^min_df must be a count"):
        tfidf.set(tfidf.min_df, 0.5)
    with pytest.raises(InputError, match="Did you mean 'min_df'"):
        tfidf.setParams(mindf=1)
    with pytest.raises(InputError, match="belong to BM25"):
        tfidf.fit(None, {tfidf.k1: 2})


def test_a_param_map_changes_a_fit_and_the_columns_of_a_transform(spark):
    frame = spark.createDataFrame([(1, "oak elm", "oak oak"), (2, "oak", "fir")], "id long, text string, title string")
    tfidf = Tfidf(weighting="counts")
    model = tfidf.fit(frame, {tfidf.min_df: 2})
    assert (model.size, model.getOrDefault("min_df")) == (1, 2)
    assert vectors_in(model.transform(frame, {tfidf.text_column: "title", tfidf.min_df: 2})) == {1: {0: 2}, 2: {}}
    features = model.transform(frame, {model.features_column: "features"})
    assert features.columns == ["id", "text", "title", "features"]
    assert features.schema["features"].metadata == {"ml_attr": {"num_attrs": 1}}
    assert vectors_in(model.transform(frame)) == {1: {0: 1}, 2: {0: 1}}
    with pytest.raises(InputError, match="fitted with min_df=2, not 1"):
        model.transform(frame, {tfidf.min_df: 1})
    with pytest.raises(InputError, match="has a column 'title' already"):
        model.transform(frame, {model.features_column: "title"})


@saves_stages
def test_an_unfitted_pipeline_saves_and_loads(spark, tmp_path):
    tfidf = Tfidf(recipe="names", ngram_range=(2, 4), stop_words={"a", "the"}, max_df="90%", features_column="counts")
    Pipeline(stages=[tfidf]).save(str(tmp_path / "pipeline"))
    [loaded] = Pipeline.load(str(tmp_path / "pipeline")).getStages()
    assert (loaded.uid, loaded.settings) == (tfidf.uid, tfidf.settings)
    assert loaded.extractParamMap() == tfidf.extractParamMap()


@saves_stages
def test_a_pipeline_that_release_0_1_saved_loads(spark):
    pipeline = PipelineModel.load(str(ROOT / "tests/fixtures/format_1_pipeline"))
    [row] = pipeline.transform(spark.createDataFrame([("elm oak elm fir elm",)], "text string")).collect()
    assert list(row["shares"].toArray()) == [0.25, 0.75]


@saves_stages
@pytest.mark.slow
@pytest.mark.parametrize(("kind", "folds"), [(CrossValidator, {"numFolds": 2}), (TrainValidationSplit, {})])
def test_a_validator_tunes_saves_and_loads(spark, tmp_path, kind, folds):
    # Only the order of the words tells the labels apart.
    frame = spark.createDataFrame([("dog bites man", 0.0), ("man bites dog", 1.0)] * 20, "text string, label double")
    tfidf = Tfidf(weighting="counts", features_column="features")
    validator = kind(
        estimator=Pipeline(stages=[tfidf, NaiveBayes()]),
        estimatorParamMaps=ParamGridBuilder().addGrid(tfidf.ngram_range, [(1, 1), (1, 2)]).build(),
        evaluator=MulticlassClassificationEvaluator(metricName="accuracy"),
        parallelism=2,
        seed=1,
        **folds,
    )
    validator.save(str(tmp_path / "validator"))
    tuned = kind.load(str(tmp_path / "validator")).fit(frame)
    tuned.save(str(tmp_path / "tuned"))
    loaded = type(tuned).load(str(tmp_path / "tuned"))
    best = loaded.bestModel.stages[0]
    assert (best.uid, best.getOrDefault("ngram_range")) == (tfidf.uid, [1, 2])
    assert set(loaded.transform(frame).select("label", "prediction").collect()) == {(0, 0), (1, 1)}
