"""`--field-weights`."""

import math
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import brute
from tests.support import made_up_texts, pairs_in, rows, vectors_in, write_parquet
from tfidf_spark import InputError, Tfidf, TfidfModel
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.kernels.weights import Weighting, sum_fields, weigh
from tfidf_spark.stages.counts import counts_in, field_counts_in, fields_block, terms_in
from tfidf_spark.viewing.document import describe
from tfidf_spark.viewing.output import open_output
from tfidf_spark.viewing.query import rank_documents

TF = {"log": lambda n, length: math.log10(n + 1), "relative": lambda n, length: n / length}


def df_of(records):
    return Counter(term for record in records for term in {word for text in record for word in (text or "").split()})


def summed_fields(record, weights, idf, tf="log"):
    """The definition, as a dict from term to weight."""
    total = Counter()
    for text, weight in zip(record, weights, strict=True):
        words = (text or "").split()
        field = {term: TF[tf](n, len(words)) * idf(term) for term, n in Counter(words).items() if idf(term)}
        total.update({term: weight * value / math.hypot(*field.values()) for term, value in field.items()})
    return pytest.approx(dict(total), rel=1e-12)


def textbook_idf(records):
    df = df_of(records)
    return lambda term: math.log10(len(records) / (df[term] or 1))


def by_term(vectors, vocabulary):
    terms = dict(vocabulary)
    return {key: {terms[index]: value for index, value in vector.items()} for key, vector in vectors.items()}


def published(output, table="vectors"):
    return by_term(vectors_in(output / table), rows(output / "vocabulary", "index", "term"))


@given(st.data(), st.lists(st.floats(1e-6, 1e6), min_size=1, max_size=4), st.sampled_from(list(TF)))
def test_a_vector_is_the_weighted_sum_of_its_fields_at_unit_length(data, weights, tf):
    texts = st.none() | st.lists(st.sampled_from("abcdef"), max_size=6).map(" ".join)
    records = data.draw(st.lists(st.tuples(*[texts] * len(weights)), min_size=1, max_size=6))
    fields = pa.array([text for record in records for text in record], pa.string())
    block = fields_block(pa.table({"id": range(len(records))}), fields, Analyzer())
    terms, idf = terms_in(block.table).to_pylist(), textbook_idf(records)
    assert Counter(terms[column] for column in counts_in(block.table).indices) == df_of(records)
    assert block.tallies["null_texts"] == records.count((None,) * len(weights))

    indices, idfs = np.arange(len(terms))[::-1], np.array(list(map(idf, terms)))
    found = sum_fields(
        weigh(Weighting(tf, "log", "none", "10"), field_counts_in(block.table), indices, idfs, 1), weights
    )
    for record, start, end in zip(records, found.indptr, found.indptr[1:], strict=False):
        own, values = found.indices[start:end].tolist(), found.data[start:end]
        assert own == sorted(set(own))
        assert dict(zip((terms[-1 - index] for index in own), values, strict=True)) == summed_fields(
            record, weights, idf, tf
        )


def catalogue(path, records, first=1):
    titles, notes = zip(*records, strict=True)
    return write_parquet(path, titles, range(first, first + len(records)), notes=pa.array(notes, pa.string()))


RECORDS = [*zip(made_up_texts(30, 1, 40, 5), made_up_texts(30, 2, 40), strict=True), (None, "w1 w9"), (None, None)]
FIELDS = {"text_column": ["text", "notes"], "field_weights": [1, 0.3]}


def test_both_corpora_are_weighed_by_field_and_each_keeps_its_own_columns(run, tmp_path):
    (other := tmp_path / "other.csv").write_text("id,name,about,price\nx,w1 w2,,5\ny,w3,w3 w3 w7,6\n")
    theirs = [("w1 w2", ""), ("w3", "w3 w3 w7")]
    options = {"against_text_column": ["name", "about"], "keep_column": "notes", "against_keep_column": "price"}
    output, manifest = run(catalogue(tmp_path / "in.parquet", RECORDS), against=other, report=True, **FIELDS, **options)
    idf = textbook_idf(RECORDS + theirs)
    assert dict(rows(output / "vocabulary", "term", "df")) == df_of(RECORDS + theirs)
    assert published(output) == {key: summed_fields(each, [1, 0.3], idf) for key, each in enumerate(RECORDS, 1)}
    assert published(output, "against_vectors")["y"] == summed_fields(theirs[1], [1, 0.3], idf)
    assert manifest.counts["null_texts"] == 1
    assert "w3 w3 w3 w7" in (output / "report.html").read_text()
    assert {(key, notes, price) for key, other, notes, price in rows(
        output / "pairs", "id", "neighbor_id", "notes", "neighbor_price"
    ) if key == 31} == {(31, "w1 w9", "5")}  # fmt: skip
    with open_output(str(output)) as opened:
        [neighbor] = describe(opened, "31", 5)["neighbors"]
    assert (neighbor["id"], neighbor["price"]) == ("x", "5")


@pytest.mark.slow
def test_the_model_keeps_its_fields(run, spark, tmp_path):
    first, _ = run(catalogue(tmp_path / "old.parquet", RECORDS), **FIELDS)
    new = [("w1 new", "w2 w2 new"), ("", "w3")]
    batch, idf = catalogue(tmp_path / "new.parquet", new, 100), textbook_idf(RECORDS)
    expected = {key: summed_fields(record, [1, 0.3], idf) for key, record in enumerate(new, 100)}
    assert published(run(batch, model=first)[0]) == expected
    extended, _ = run(batch, extend=first)
    assert published(extended) == published(first) | expected
    assert pairs_in(extended) == brute.pairs(vectors_in(extended / "vectors"))
    frame = spark.read.parquet(str(batch))
    model = TfidfModel.load(first, spark).with_terms_of(frame)
    assert by_term(vectors_in(model.transform(frame)), model.vocabulary.select("index", "term").collect()) == expected
    with open_output(str(extended)) as opened:
        [best] = rank_documents(opened, "w3", 1)
    assert (best["score"], set(published(extended)[best["id"]])) == (1, {"w3"})
    with pytest.raises(InputError, match=r"has 2 weights, but --text-column names 1 \('text'\). Name as many"):
        run(batch, model=first, text_column="text")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "schema", "cells"),
    [
        ("strip_html", "a string, b array<string>", [("<b>oak</b> elm<!--", ["<p>elm", "ash"]), (None, ["fir"])]),
        ("pretokenized", "a array<string>, b array<string>", [(["oak", "elm"], ["elm", None, "ash"]), (None, ["fir"])]),
    ],
)
def test_fields_of_markup_or_of_terms(spark, option, schema, cells):
    frame = spark.createDataFrame([(key, *row) for key, row in enumerate([*cells, (None, None)])], f"id int, {schema}")
    model = Tfidf(text_column=["a", "b"], field_weights=[2, 1], weighting="counts", **{option: True}).fit(frame)
    half = math.sqrt(0.5)
    assert by_term(vectors_in(model.transform(frame)), model.vocabulary.select("index", "term").collect()) == {
        0: pytest.approx({"oak": 2 * half, "elm": 3 * half, "ash": half}),
        1: {"fir": 1},
        2: {},
    }
