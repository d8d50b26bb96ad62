"""`dedupe` against its definition, taken one document at a time."""

import json
import math
from collections import Counter

import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import tfidf_spark
from tests import brute
from tests.support import REPORTED, made_up_texts, rows, write_parquet
from tfidf_spark import InputError
from tfidf_spark.cli import main
from tfidf_spark.search import buckets
from tfidf_spark.stages import duplicates


def shingles(text, size):
    words = text.split()
    return Counter(
        [tuple(words[at : at + size]) for at in range(len(words) - size + 1)] or filter(None, [tuple(words)])
    )


def by_definition(vectors, preference, measure, threshold):
    """Sorted (id, kept_id, score)."""
    sign, kept, dropped = (-1 if measure in brute.DISTANCES else 1), [], []

    def matches(own):
        scores = (
            [(brute.score(measure, vectors[own], vectors[other]), other) for other in kept if vectors[other]]
            if vectors[own]
            else []
        )
        return [each for each in scores if sign * each[0] >= sign * threshold]

    for own in sorted(vectors, key=lambda key: (-preference(key), key)):
        (dropped if matches(own) else kept).append(own)
    best = {own: max(matches(own), key=lambda each: sign * each[0]) for own in dropped}
    return sorted((own, other, pytest.approx(score, abs=1e-11)) for own, (score, other) in best.items())


def check(docs, texts, size=2, prefer="longest", measure="jaccard", threshold=0.5, weighted=False):
    counts = {key: shingles(text, size) for key, text in enumerate(texts, 1)}
    df = Counter(term for each in counts.values() for term in each)
    weight = (lambda term, n: math.log10(n + 1) * math.log10(len(texts) / df[term])) if weighted else lambda *_: 1.0
    vectors = {
        key: {term: weight(term, n) for term, n in each.items() if weight(term, n)} for key, each in counts.items()
    }
    preference = {
        "longest": lambda key: len(texts[key - 1]),
        "commonest": lambda key: texts.count(texts[key - 1]),
        "year": lambda key: key % 3,
    }
    options = {"max_distance" if measure in brute.DISTANCES else "min_score": threshold}
    options |= {"weighting": "textbook"} if weighted else {}
    frame = docs(*texts).selectExpr("*", "id % 3 AS year")
    result = tfidf_spark.dedupe(frame, ngram_range=(size, size), prefer=prefer, measure=measure, **options)
    expected = by_definition(vectors, preference[prefer], measure, threshold)
    assert sorted(map(tuple, result.duplicates.collect())) == expected
    dropped = {key for key, *_ in expected}
    assert sorted(result.documents.collect()) == [
        (key, texts[key - 1], key % 3) for key in vectors if key not in dropped
    ]


def test_ngrams_in_the_same_documents_stand_as_one_only_if_their_counts_agree_too(docs):
    texts = ["a b c d e f g h", "a b c d e f g h a b a b", "a b c d e f g x", "p q r s", "p q r s t", "u v"]
    check(docs, texts, measure="cosine", weighted=True)


def test_a_chain_drops_no_document_that_has_no_kept_duplicate(run, capsys):
    output, _ = run(["oak elm ash", "elm ash fir", "ash fir yew"], dedupe=True, ngram_range=(1, 1), min_score=0.5)
    assert rows(output / "documents") == [(1, "oak elm ash"), (3, "ash fir yew")]
    assert rows(output / "duplicates", "id", "kept_id", "score") == [(2, 1, 0.5)]
    assert main(["show", str(output)]) == 0
    assert "dropped as duplicates 1" in " ".join(capsys.readouterr().out.split())
    with pytest.raises(InputError, match="not a model"):
        run(["oak"], model=output)


def test_short_texts_are_found_and_those_with_no_word_are_kept(run):
    output, manifest = run(["thank you", "thank you", "thank them", "!!", "!!", None], dedupe=True)
    assert rows(output / "documents", "id") == [(1,), (3,), (4,), (5,), (6,)]
    assert [manifest.counts[name] for name in ("documents", "kept", "duplicates")] == [6, 5, 1]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"analyzer": "char"}])
def test_a_corpus_with_no_word_is_kept_whole(run, options):
    assert rows(run(["!!", "!!", ""], dedupe=True, **options)[0] / "documents", "id") == [(1,), (2,), (3,)]


@pytest.mark.local_cluster
def test_lists_that_are_cut_short_take_more_rounds_in_buckets(docs, monkeypatch):
    monkeypatch.setattr(duplicates, "FIRST_LIST", 1)
    monkeypatch.setattr(buckets, "cheapest_buckets", lambda *_: 2)
    chain = [" ".join(f"c{number}" for number in range(start, start + 12)) for start in range(10, 40)]
    check(docs, [*made_up_texts(60, words=8, longest=8), *chain])


@pytest.mark.slow
@settings(max_examples=12, phases=[Phase.generate])
@given(
    seed=st.integers(0, 99),
    size=st.sampled_from([2, 1, 3]),
    prefer=st.sampled_from(["commonest", "longest", "year"]),
    measure=st.sampled_from(["cosine", "containment", "jaccard", "dice", "euclidean"]),
    threshold=st.sampled_from([0.45, 0.75]),
    weighted=st.booleans(),
)
def test_any_options_give_the_definitions_rows(docs, seed, size, prefer, measure, threshold, weighted):
    check(docs, made_up_texts(70, seed, words=10, longest=7), size, prefer, measure, threshold, weighted)


@pytest.mark.slow
def test_many_copies_and_near_copies_are_decided_in_one_round_or_two(docs, monkeypatch):
    verdicts, lengths = duplicates._verdicts, []
    monkeypatch.setattr(duplicates, "_verdicts", lambda *given: lengths.append(given[1]) or verdicts(*given))
    template = " ".join(f"t{number}" for number in range(40))
    texts = [*["one and the same text over again"] * 20_000, *(f"{template} n{number:05}" for number in range(20_000))]
    assert sorted(tfidf_spark.dedupe(docs(*texts)).documents.select("id").collect()) == [(1,), (20_001,)]
    assert len(lengths) <= 2


def test_each_spelling_gets_the_commonest_name(run, tmp_path):
    names = (REPORTED / "names.csv").read_text("utf-8").splitlines()
    (source := tmp_path / "names.csv").write_text("\n".join([*names, "99," + names[2].partition(",")[2]]), "utf-8")
    output, _ = run(source, dedupe=True, recipe="names", prefer="commonest")
    assert rows(output / "duplicates", "id", "kept_id") == [("1", "2"), ("4", "3"), ("99", "2")]


def test_every_column_comes_out_and_numbers_in_a_csv_file_are_preferred_as_numbers(run, tmp_path):
    (folder := tmp_path / "in/lang=en").mkdir(parents=True)
    (folder / "a.csv").write_text("Body,score,a.b\noak elm,9,x\noak elm,10,y\noak elm,,z\n")
    (folder / "b.csv").write_text("Body,score,values\nfir,1,v\n")
    output, _ = run(tmp_path / "in", dedupe=True, text_column="body", prefer="score")
    assert sorted(pq.read_table(output / "documents").to_pylist(), key=lambda row: row["id"]) == [
        {"id": "lang=en/a.csv:2", "Body": "oak elm", "score": "10", "a.b": "y", "lang": "en", "values": None},
        {"id": "lang=en/b.csv:1", "Body": "fir", "score": "1", "a.b": None, "lang": "en", "values": "v"},
    ]


@pytest.mark.slow
def test_nested_columns_come_out_and_groups_keep_their_own_copies(run, tmp_path):
    meta = [{"shop": shop, "tags": [shop]} for shop in "aab"]
    output, _ = run(write_parquet(tmp_path / "in.parquet", ["oak"] * 3, meta=meta), dedupe=True, within="meta.shop")
    assert rows(output / "documents") == [(1, "oak", meta[0]), (3, "oak", meta[2])]
    (source := tmp_path / "in.jsonl").write_text(
        "".join(json.dumps({"id": key, "text": "oak", "meta": each}) + "\n" for key, each in enumerate(meta))
    )
    output, _ = run(source, dedupe=True, within="meta.shop")
    assert [(key, json.loads(each)) for key, each in rows(output / "documents", "id", "meta")] == [
        (0, meta[0]),
        (2, meta[2]),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--measure dot", "Choose another --measure"),
        ("--measure euclidean", "Add --max-distance"),
        ("--top-k 1", "--top-k"),
    ],
)
def test_options_with_no_meaning_are_refused_before_spark_starts(capsys, options, message):
    assert main(["dedupe", "in", "out", *options.split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
