"""Each stage up to the vectors, as DataFrames."""

import math

import pytest
from chispa import assert_approx_df_equality, assert_df_equality
from pyspark.sql import functions as F

from tests import brute
from tests.support import made_up_texts, vectors_in
from tfidf_spark import InputError, Tfidf
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.settings import Settings
from tfidf_spark.stages.counts import count_terms
from tfidf_spark.stages.documents import select_documents
from tfidf_spark.stages.frequencies import document_frequencies

LOOSELY = {"ignore_row_order": True, "ignore_nullable": True}
TREES = ("oak oak elm", "oak ash", None, "!!")


def test_documents_are_found_by_loose_and_dotted_names(spark):
    schema = "` ID ` string, Title string, meta struct<Body string, lang string>"
    frame = spark.createDataFrame([("007", "Oak", ("elm", "en")), ("NA", None, (None, "fr"))], schema)
    found = select_documents(frame, Settings(text_column=["title", "META.body"], keep_column="meta.lang"))
    rows = [("007", "Oak\n\nelm", ("en",)), ("NA", None, ("fr",))]
    assert_df_equality(
        found, spark.createDataFrame(rows, "id string, text string, kept struct<meta_lang string>"), **LOOSELY
    )
    with pytest.raises(
        InputError, match=r"no column 'text'. Its columns are ' ID ', 'Title', 'meta.Body', 'meta.lang'"
    ):
        select_documents(frame, Settings())


@pytest.mark.parametrize(
    ("how", "parts"), [("paragraph", ["a b\nc", "d"]), ("line", ["a b", "c", "d"]), ("words:3", ["a b c", "d"])]
)
def test_split_parts_have_ids_that_lead_back(spark, docs, how, parts):
    rows = [*((f"1#{number}", part) for number, part in enumerate(parts, 1)), ("2#1", None)]
    found = select_documents(docs("a b\r\nc\r\n \r\n\r\nd", None), Settings(split=how))
    assert_df_equality(found, spark.createDataFrame(rows, "id string, text string"), **LOOSELY)


def test_counts_and_document_frequencies(spark, docs):
    counts = count_terms(docs(*TREES), Analyzer(), 1 << 20)
    rows = [(1, "oak", 2), (1, "elm", 1), (2, "oak", 1), (2, "ash", 1)]
    assert_df_equality(counts.plain(), spark.createDataFrame(rows, "id long, term string, count long"), **LOOSELY)
    assert (counts.documents, counts.null_texts, counts.without_terms, counts.tokens) == (4, 1, 2, 5)
    expected = spark.createDataFrame([("oak", 2, 3), ("elm", 1, 1), ("ash", 1, 1)], "term string, df long, cf long")
    assert_df_equality(document_frequencies([counts], 1 << 20).to_rows(), expected, **LOOSELY)


def test_vocabulary_vectors_and_keywords(spark, docs):
    model = Tfidf().fit(frame := docs(*TREES))
    half, quarter = math.log10(2), math.log10(4)
    rows = [(0, "oak", 2, 3, half), (1, "ash", 1, 1, quarter), (2, "elm", 1, 1, quarter)]
    expected = spark.createDataFrame(rows, "index int, term string, df long, cf long, idf double")
    assert_approx_df_equality(model.vocabulary, expected, 1e-12, **LOOSELY)

    vectors = model.transform(frame)
    entries = vectors.select("id", F.inline_outer(F.arrays_zip("indices", "values")))
    rows = [(1, 0, math.log10(3) * half), (1, 2, half * quarter), (2, 0, half * half), (2, 1, half * quarter)]
    expected = spark.createDataFrame([*rows, (3, None, None), (4, None, None)], "id long, indices int, values double")
    assert_approx_df_equality(entries, expected, 1e-12, **LOOSELY)

    rows = [(1, 1, "elm", half * quarter), (2, 1, "ash", half * quarter)]
    expected = spark.createDataFrame(rows, "id long, rank int, term string, weight double")
    assert_approx_df_equality(model.keywords(vectors, 1), expected, 1e-12, **LOOSELY)


def test_many_batches_and_a_vocabulary_too_large_to_broadcast_change_nothing(docs):
    texts = made_up_texts(150)
    frame = docs(*texts).repartition(3)
    model = Tfidf(task_memory="32k").fit(frame)
    terms, expected = brute.textbook_vectors(dict(enumerate(texts, 1)))
    assert model.vocabulary.select(F.spark_partition_id()).distinct().count() > 1
    assert sorted(model.vocabulary.select("index", "term").collect()) == list(enumerate(terms))
    assert vectors_in(model.transform(frame)) == {key: pytest.approx(row, abs=1e-12) for key, row in expected.items()}


@pytest.mark.parametrize(
    ("texts", "options", "terms"),
    [
        (["rare"] * 7 + ["rarer"] * 6 + ["common"] * 87, {"min_df": "7%", "max_df": 86}, ["rare"]),
        (["yew ash", "oak elm"], {"max_features": 2}, ["ash", "elm"]),
    ],
)
def test_pruning(docs, texts, options, terms):
    assert [row["term"] for row in Tfidf(**options).fit(docs(*texts)).vocabulary.orderBy("index").collect()] == terms


def test_equal_cf_with_unequal_df_gives_unequal_idf(docs):
    frame = docs("romeo " * 113 + "action " * 83, *["action"] * 30, *["other"] * 6)
    found = {
        row["term"]: (row["df"], row["cf"], round(row["idf"], 3)) for row in Tfidf().fit(frame).vocabulary.collect()
    }
    assert (found["romeo"], found["action"]) == ((1, 113, 1.568), (31, 113, 0.077))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([(7, "a"), (8, "b"), (7, "c")], {}, "repeated: 7"),
        ([(1, "a"), (None, "lost words")], {}, "no id .*lost words"),
        ([], {}, "no documents"),
        ([(1, "!!")], {}, "None of the 1 documents has a term"),
        (
            [(1, "lone river stone")],
            {"max_df": "90%"},
            r"1 documents.* at least 1 \(min_df\) and at most 0 \(max_df\)",
        ),
    ],
)
def test_bad_input_names_its_cause(spark, rows, options, message):
    with pytest.raises(InputError, match=message):
        Tfidf(**options).fit(spark.createDataFrame(rows, "id long, text string").repartition(3))


def test_bytes_that_are_not_utf8_and_texts_past_the_limit_are_refused(spark):
    with pytest.raises(InputError, match="text of 5 is not valid UTF-8"):
        Tfidf().fit(spark.createDataFrame([(4, b"tea"), (5, b"caf\xe9")], "id long, text binary"))
    with pytest.raises(InputError, match=r"text of 0 has 14,000,000 bytes.*with split"):
        Tfidf(ngram_range=(1, 10)).fit(spark.range(1).withColumn("text", F.repeat(F.lit("a "), 7_000_000)))
