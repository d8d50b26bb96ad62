"""Measures that have a query and a document: BM25 and containment."""

import math
from collections import Counter

import pytest

from tests import brute
from tests.support import made_up_texts, pairs_in, vectors_in, write_parquet
from tfidf_spark import InputError, similar_pairs
from tfidf_spark.viewing.output import open_output
from tfidf_spark.viewing.query import rank_documents

DOCUMENTS = made_up_texts(40, 1, words=40)
QUERIES = [*made_up_texts(12, 2, words=60, longest=6), "w3 w3 unknown", "unknown"]


def bm25(query, document):
    """Lucene's formula, with the statistics of the documents alone."""
    words, mean_length = document.split(), sum(len(each.split()) for each in DOCUMENTS) / len(DOCUMENTS)
    score = 0
    for term in query.split():
        n, df = words.count(term), sum(term in each.split() for each in DOCUMENTS)
        idf = math.log(1 + (len(DOCUMENTS) - df + 0.5) / (df + 0.5))
        score += idf * n / (n + 1.2 * (0.25 + 0.75 * len(words) / mean_length))
    return score


def searched(output):
    """What `search` finds for each query that it can answer, as the rows of `pairs/`."""
    known = {word for text in DOCUMENTS for word in text.split()}
    with open_output(str(output)) as opened:
        return sorted(
            (key, row["id"], row["rank"], row["score"])
            for key, query in enumerate(QUERIES, 1)
            if known & set(query.split())
            for row in rank_documents(opened, query, 40)
        )


def test_queries_get_the_bm25_score_of_the_documents_alone(run, tmp_path):
    output, _ = run(QUERIES, against=write_parquet(tmp_path / "docs.parquet", DOCUMENTS), measure="bm25", top_k=40)
    scores = {(a, b): bm25(query, text) for a, query in enumerate(QUERIES, 1) for b, text in enumerate(DOCUMENTS, 1)}
    expected = {ends: score for ends, score in scores.items() if score}
    assert {(a, b): score for a, b, _, score in pairs_in(output)} == pytest.approx(expected, abs=1e-11)
    assert searched(output) == pairs_in(output)


@pytest.mark.slow
def test_bm25_equals_search_on_a_run_of_the_documents_and_takes_its_model(run, tmp_path):
    documents = write_parquet(tmp_path / "docs.parquet", DOCUMENTS)
    fitting, ranking = {"k1": 2, "max_df": 20}, {"against": documents, "measure": "bm25", "top_k": 40}
    alone, _ = run(documents, weighting="bm25", top_k=0, **fitting)
    expected = pairs_in(run(QUERIES, **fitting, **ranking)[0])
    assert pairs_in(run(QUERIES, model=alone, **ranking)[0]) == expected
    with open_output(str(alone)) as opened:
        found = [(13, row["id"], row["rank"], row["score"]) for row in rank_documents(opened, QUERIES[12], 40)]
    assert sorted(found) == [pair for pair in expected if pair[0] == 13]
    with pytest.raises(InputError, match="Name a --model fitted with --weighting bm25"):
        run(QUERIES, model=run(documents, top_k=0)[0], **ranking)


def test_bm25_is_refused_for_vectors_that_were_weighed_already():
    with pytest.raises(InputError, match="starts from texts"):
        similar_pairs(None, measure="bm25")


@pytest.mark.slow
def test_containment_counts_unseen_terms_and_survives_an_increment(run, tmp_path):
    first, _ = run(DOCUMENTS, weighting="counts", measure="containment", top_k=3)
    batch = write_parquet(tmp_path / "new.parquet", QUERIES, range(35, 35 + len(QUERIES)))
    other = write_parquet(tmp_path / "other.parquet", ["w3 w5"])
    shares = {
        own: score for own, _, _, score in pairs_in(run(batch, model=first, against=other, measure="containment")[0])
    }
    assert shares[47] == pytest.approx(1 / 3)

    extended, _ = run(batch, extend=first)
    texts = dict(enumerate(DOCUMENTS, 1)) | dict(enumerate(QUERIES, 35))
    counts = {key: Counter(text.split()) for key, text in texts.items()}
    assert vectors_in(extended / "vectors").keys() == counts.keys()
    assert pairs_in(extended) == brute.pairs(counts, 3, "containment")
