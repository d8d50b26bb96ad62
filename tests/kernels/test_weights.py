"""The weighting formulas, against worked values and other libraries."""

from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from gensim.corpora import Dictionary
from gensim.models import TfidfModel
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from tests import brute
from tests.support import sample_texts
from tfidf_spark.analysis import analyzer_for
from tfidf_spark.kernels.weights import IDF, LOGS, NORMS, PRESETS, TF, Weighting, idf_of, weigh
from tfidf_spark.settings import Settings

FRUIT = ["plum plum pear fig", "plum pear kiwi", "plum lime"]


def dense_weights(weighting, counts):
    idf = idf_of(weighting, counts.shape[0], (counts > 0).sum(axis=0), counts.sum(axis=0))
    vectors = weigh(weighting, counts, np.arange(counts.shape[1]), idf, counts.sum() / counts.shape[0])
    assert vectors.has_sorted_indices
    assert (vectors.data > 0).all()
    return vectors[:, : counts.shape[1]].toarray()


def weights(texts, **options):
    settings = Settings(**options)
    counts, terms = analyzer_for(settings).count(pa.array(texts))
    rows = dense_weights(settings.formulas, counts)
    return [{term: weight for term, weight in zip(terms.to_pylist(), row, strict=True) if weight} for row in rows]


def textbook_weight(n, df, documents):
    idf = idf_of(PRESETS["textbook"], documents, np.array([df]), np.array([df]))
    return weigh(PRESETS["textbook"], sparse.csr_array([[n]]), np.array([0]), idf, 1).sum()


def test_the_idf_of_the_textbooks_37_plays():
    df = np.array([1, 2, 4, 12, 21, 34, 36, 37])
    found = idf_of(PRESETS["textbook"], 37, df, df)
    assert [*found[:2].round(2), *found[2:].round(3)] == [1.57, 1.27, 0.966, 0.489, 0.246, 0.037, 0.012, 0]


@pytest.mark.parametrize(
    ("df", "counts", "expected"),
    [
        (21, [1, 0, 7, 13], [0.074, 0, 0.22, 0.28]),
        (37, [114, 80, 62, 89], [0, 0, 0, 0]),
        (36, [36, 58, 1, 4], [0.019, 0.021, 0.0036, 0.0083]),
        (34, [20, 15, 2, 3], [0.049, 0.044, 0.018, 0.022]),
    ],
    ids=["battle", "good", "fool", "wit"],
)
def test_the_textbooks_table_of_weights(df, counts, expected):
    assert [float(f"{textbook_weight(n, df, 37):.2g}") for n in counts] == expected


def test_the_textbooks_exercises():
    assert round(textbook_weight(10, 50, 1000), 2) == 1.35
    for padding in ("", " and more words" * 20):
        texts = ["machine learning " * 4 + padding, *["machine learning"] * 99, *["other text"] * 900]
        assert round(weights(texts, ngram_range=(2, 2))[0]["machine learning"], 2) == 0.70


def test_share_is_a_documents_part_of_all_occurrences():
    texts = [
        "Alice is a cute girl.",
        "Alice is a student.",
        "Bob and Alice are friends.",
        "Alice and Alice and Alice and Calvin",
    ]
    assert weights(texts, weighting="share")[3] == pytest.approx({"alice": 0.5, "and": 0.75, "calvin": 1})


@pytest.mark.parametrize(
    ("weighting", "expected", "cosine"),
    [
        ("sklearn", [0.684993, 0.441027, 0.579897], 0.533032),
        ("mllib", [0, 0.287682, 0.693147], 0.146944),
        ("gensim", [0, 0.346242, 0.938145], 0.119883),
        ("bm25", [0.076304, 0.188001, 0.392332], None),
        ("classic", [0, 0.176091, 0.477121], None),
        ("counts", [2, 1, 1], None),
    ],
)
def test_presets_on_three_documents(weighting, expected, cosine):
    first, second, _ = weights(FRUIT, weighting=weighting)
    assert [round(first.get(term, 0), 6) for term in ("plum", "pear", "fig")] == expected
    assert cosine in (None, round(brute.score("cosine", first, second), 6))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"tf": "binary"}, [1, 1]),
        ({"tf": "log", "log_base": 2}, [np.log2(5), 1]),
        ({"tf": "sublinear", "log_base": 2}, [3, 1]),
        ({"tf": "relative"}, [0.8, 0.2]),
        ({"tf": "augmented"}, [1, 0.625]),
        ({"tf": "bm25", "k1": 2, "b": 1}, [4 / 9, 1 / 6]),
        ({"norm": "l1"}, [0.8, 0.2]),
        ({"idf": "probabilistic", "log_base": 2}, [4 * np.log2(3), 0]),
        ({"weighting": "sublinear"}, [(1 + np.log10(4)) * np.log10(4), np.log10(4 / 3)]),
    ],
)
def test_each_part_by_hand(options, expected):
    first = weights(["oak oak oak oak elm", "elm", "elm", "ash"], **{"weighting": "counts", **options})[0]
    assert [first["oak"], first.get("elm", 0)] == pytest.approx(expected)


def test_every_combination_gives_finite_positive_weights_with_the_stated_norm():
    chance = np.random.default_rng(0)
    counts = chance.poisson(chance.uniform(0.05, 3, 30), (25, 30))
    counts[:, 0], counts[3, 1:], counts[0] = 1, 0, 1000
    for tf, idf, norm, base in product(TF, IDF, NORMS, LOGS):
        found = dense_weights(Weighting(tf, idf, norm, base), sparse.csr_array(counts))
        assert np.isfinite(found).all()
        assert not found[counts == 0].any()
        if norm != "none":
            assert np.linalg.norm(found[found.any(axis=1)], int(norm[1]), axis=1) == pytest.approx(1)


def assert_same_weights(ours, theirs):
    assert ours == [pytest.approx(row, abs=1e-9) for row in theirs]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"tf": "sublinear", "norm": "l1"}, {"sublinear_tf": True, "norm": "l1"}),
        ({"ngram_range": (1, 2), "tf": "binary"}, {"ngram_range": (1, 2), "binary": True}),
        (
            {"analyzer": "char", "ngram_range": (3, 5), "token_pattern": r"\S+"},
            {"analyzer": "char_wb", "ngram_range": (3, 5)},
        ),
    ],
)
def test_scikit_learns_numbers(ours, theirs):
    vectorizer = TfidfVectorizer(**theirs)
    matrix, terms = vectorizer.fit_transform(sample_texts()), vectorizer.get_feature_names_out()
    expected = [dict(zip(terms[row.indices], row.data, strict=True)) for row in matrix]
    assert_same_weights(
        weights(sample_texts(), **{"weighting": "sklearn", "token_pattern": r"\b\w\w+\b", **ours}), expected
    )


def test_gensims_numbers():
    tokens = list(map(brute.words, sample_texts()))
    terms = Dictionary(tokens)
    model = TfidfModel(dictionary=terms)
    expected = [{terms[term]: weight for term, weight in model[terms.doc2bow(each)]} for each in tokens]
    assert_same_weights(weights(sample_texts(), weighting="gensim"), expected)
