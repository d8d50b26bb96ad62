"""The options for terms, through the job and the Python API."""

import json
import math

import pytest

from tests.support import REPORTED, ROOT, pairs_in, rows, vectors_in, write_parquet
from tfidf_spark import InputError, Tfidf, TfidfModel, similar_pairs
from tfidf_spark.cli import main

UNFOLDED = ROOT / "tests/fixtures/format_1_unfolded"
UNFOLDED_TEXTS = {
    "arabic": "كَتَبَ الوَلَدُ الدَّرْسَ",
    "plain": "كتب الولد الدَّرْسَ",
    "greek": "η οδός είναι στενή",
    "korean": "부산은 항구가 유명하다",
}


def scores_in(output):
    return {(own, other): score for own, other, _, score in pairs_in(output) if own < other}


def terms_of(docs, **options):
    return sorted(Tfidf(**options).fit(docs).term_counts(docs).collect())


def test_a_phrase_is_the_same_with_and_without_its_optional_marks(run):
    output, _ = run(REPORTED / "marks.jsonl")
    assert scores_in(output) == {("ar-plain", "ar-vowels"): 1, ("fa-arabic", "fa-persian"): 1}


def test_korean_words_match_whatever_their_particles(run):
    output, _ = run(REPORTED / "korean.jsonl")
    shared, own = math.log(3 / 2) ** 2, math.log(3) ** 2  # Each has seven pairs of syllables, and they share two.
    assert scores_in(output) == {("a", "b"): pytest.approx(2 * shared / (2 * shared + 5 * own))}


def test_the_names_recipe_sees_through_punctuation_and_can_be_extended(run, tmp_path):
    first, _ = run(REPORTED / "names.csv", recipe="names")
    assert scores_in(first) == {("1", "2"): 1, ("3", "4"): 1}
    assert ("5", 1) in rows(first / "clusters", "id", "size")
    second, _ = run(write_parquet(tmp_path / "new.parquet", ["TLK Freight"], ["55"]), recipe="names", extend=first)
    assert scores_in(second) == scores_in(first) | {("5", "55"): 1}


def test_markup_gives_no_terms(run):
    output, _ = run(REPORTED / "markup.jsonl", strip_html=True)
    assert scores_in(output) == {("a", "b"): 1}
    words = "the café boiler leaks reset my password invoice total is wrong parcel never arrived"
    assert {term for (term,) in rows(output / "vocabulary", "term")} == set(words.split())


def test_markup_is_stripped_once_from_each_cell_and_before_splitting(spark):
    cells = [(1, "oak <!--", ["<p>elm\n\n&lt;ash&gt;", None]), (2, None, None)]
    docs = spark.createDataFrame(cells, "id long, title string, body array<string>")
    found = terms_of(docs, text_column=["title", "body"], strip_html=True, split="paragraph")
    assert found == [("1#1", "oak", 1), ("1#2", "ash", 1), ("1#2", "elm", 1)]


def test_a_pipeline_stage_strips_markup_too(docs):
    model = Tfidf(features_column="features", strip_html=True).fit(docs("<b>oak</b>", None))
    assert [row["term"] for row in model.vocabulary.collect()] == ["oak"]


def test_given_terms_are_not_split_again(run):
    output, _ = run(REPORTED / "tokens.parquet", pretokenized=True)
    assert scores_in(output) == {("a", "b"): pytest.approx(1 / 5)}  # The idf of the shared term is half the other's.


def test_columns_of_given_terms_are_concatenated_and_must_be_arrays(spark):
    docs = spark.createDataFrame([(1, ["A b", None], [7]), (2, None, [7])], "id int, a array<string>, b array<int>")
    assert terms_of(docs, text_column=["a", "b"], pretokenized=True) == [(1, "7", 1), (1, "A b", 1), (2, "7", 1)]
    with pytest.raises(InputError, match="'id' is int, not an array of terms"):
        terms_of(docs, text_column="id", pretokenized=True)


def test_each_python_call_takes_its_own_part_of_a_recipe(docs):
    names = docs("K.L.T. Café", "KLT Cafe", "TLK Cafe", "Birch Dental")
    pairs = similar_pairs(Tfidf(recipe="names").fit(names).transform(names), recipe="names")
    assert sorted(pairs.collect()) == [(1, 2, 1, 1.0), (2, 1, 1, 1.0)]


def test_a_list_of_stop_words_is_stored_with_the_model(run):
    first, _ = run(["oak elm", "ash fir"], stop_words=["Oak", "ash"], top_k=0)
    second, manifest = run(["oak yew"], model=first, stop_words={"ash", "Oak"}, top_k=0)
    assert rows(second / "vocabulary", "term") == [("elm",), ("fir",), ("yew",)]
    assert manifest.settings["stop_words"] == ["Oak", "ash"]


@pytest.mark.parametrize("option", ["model", "extend"])
def test_a_run_stored_before_spelling_was_an_option_keeps_its_weights(run, tmp_path, option):
    batch = write_parquet(tmp_path / "batch.parquet", list(UNFOLDED_TEXTS.values()), list(UNFOLDED_TEXTS))
    output, manifest = run(batch, **{option: UNFOLDED})
    assert vectors_in(output / "vectors") == vectors_in(UNFOLDED / "vectors")
    assert pairs_in(output) == pairs_in(UNFOLDED)
    assert manifest.settings["spelling"] == "exact"
    with pytest.raises(InputError, match="'fold' contradicts"):
        run(batch, spelling="fold", **{option: UNFOLDED})


def test_such_a_run_loads_in_python(spark):
    docs = spark.createDataFrame(list(UNFOLDED_TEXTS.items()), "id string, text string")
    assert vectors_in(TfidfModel.load(UNFOLDED, spark).transform(docs)) == vectors_in(UNFOLDED / "vectors")


def test_such_a_run_is_shown_and_searched_with_its_own_spelling(capsys):
    assert main(["show", str(UNFOLDED), "greek"]) == 0
    assert "στενή" in capsys.readouterr().out
    for name, text in UNFOLDED_TEXTS.items():
        assert main(["search", str(UNFOLDED), text, "--json", "--top-k", "1"]) == 0
        assert json.loads(capsys.readouterr().out) == [{"rank": 1, "id": name, "score": 1}]
