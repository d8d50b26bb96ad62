"""Which terms a text has."""

import sys
import unicodedata
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from tests import brute
from tests.support import sample_texts
from tfidf_spark import InputError
from tfidf_spark.analysis import analyzer_for
from tfidf_spark.kernels.text.folding import folding
from tfidf_spark.settings import Settings

AWKWARD = "aAbZ09 _'-.\n\0ßİıǰΣςéÉﬁ½™℠\u200b\xad\u200d\ufeff\ufe0f\u0301\u0307\u0345"
AWKWARD += "我茶ひカーｶﾞกำัकिा한ㅎㅏ\u1112\u1161\u11ab𐐀😀Ａ，㍿"
texts = st.lists(st.none() | st.text(AWKWARD, max_size=14), min_size=1, max_size=6)


def counted(texts, **options):
    counts, terms = analyzer_for(Settings(**options)).count(pa.array(["x", *texts], pa.string())[1:])
    names = terms.to_pylist()
    assert len(set(names)) == len(names) == len(set(counts.indices))
    return [Counter({names[term]: int(n) for term, n in enumerate(row) if n}) for row in counts.toarray()]


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("किताब पानी", ["किताब", "पानी"]),
        ("我喜欢喝绿茶", ["我喜", "喜欢", "欢喝", "喝绿", "绿茶"]),
        ("茶", ["茶"]),
        ("コーヒー2杯", ["コー", "ーヒ", "ヒー", "2", "杯"]),
        ("vitamin C", ["vitamin", "c"]),
        ("İzmir", ["izmir"]),
        ("Straße", ["strasse"]),
        ("Acme™", ["acme"]),
        ("co\xadop\u200bsnake_case don't", ["coop", "snake", "case", "don", "t"]),
        ("cafe\u0301 CAFÉ", ["café", "café"]),
        ("!!", []),
    ],
)
def test_default_terms(text, terms):
    assert counted([text]) == [Counter(terms)]


@settings(max_examples=400)
@given(texts)
def test_words_are_those_of_the_plain_definition(texts):
    assert counted(texts) == [Counter(brute.words(text or "")) for text in texts]


@given(texts, st.integers(1, 5), st.integers(0, 2))
def test_ngrams_are_those_of_scikit_learn_over_the_same_words(texts, least, more):
    sizes = (least, least + more)
    of_words = CountVectorizer(
        ngram_range=sizes, tokenizer=brute.words, token_pattern=None, lowercase=False
    ).build_analyzer()
    of_characters = CountVectorizer(ngram_range=sizes, analyzer="char_wb", lowercase=False).build_analyzer()
    assert counted(texts, ngram_range=sizes) == [Counter(of_words(text or "")) for text in texts]
    spaced = [" ".join(brute.words(text or "", in_pairs=False)) for text in texts]
    assert counted(texts, ngram_range=sizes, analyzer="char") == [Counter(of_characters(text)) for text in spaced]


def test_every_format_character_is_invisible():
    formats = [chr(point) for point in range(sys.maxunicode) if unicodedata.category(chr(point)) == "Cf"]
    assert [each for each in formats if folding(False, False).fold(f"a{each}b") != "ab"] == ["\u200b"]


@pytest.mark.parametrize("pattern", [r"\b\w\w+\b", r"\w+(?:['-]\w+)*", r"(\w+)ing", r"\w+ \w+|\w+"])
def test_a_token_pattern_means_what_it_does_in_scikit_learn(pattern):
    texts = [*sample_texts(), "Straße İzmir don't", "a b. a, b"]
    theirs = CountVectorizer(token_pattern=pattern, ngram_range=(1, 2)).build_analyzer()
    assert counted(texts, token_pattern=pattern, ngram_range=(1, 2)) == [Counter(theirs(text)) for text in texts]


def test_stop_words_go_before_stemming_and_ngrams():
    options = {"stop_words": "english", "stem": "english"}
    assert counted(["because very running trains"], **options) == [{"run": 1, "train": 1}]
    assert counted(["running the trains", "the"], **options, ngram_range=(2, 2)) == [{"run train": 1}, {}]


def test_a_file_of_stop_words_is_analysed_like_the_text(tmp_path):
    (path := tmp_path / "stop.txt").write_bytes("\ufeffSTRASSE\r\n# oak\r\n\r\ndon't\r\n".encode())
    assert counted(["Straße oak don't"], stop_words=path) == [{"oak": 1}]
    with pytest.raises(InputError, match=r"neither a file nor one of .*french"):
        counted(["oak"], stop_words="klingon")


@pytest.mark.parametrize("pattern", [None, r"\S+"])
def test_accents_come_off_latin_letters_only(pattern):
    [found] = counted(["Crème vie\u0323\u0302t किताब йод が"], strip_accents=True, token_pattern=pattern)
    assert set(found) == {"creme", "viet", "किताब", "йод", "が"}


def test_case_can_be_kept():
    assert counted(["Oak oak Ｏak"], keep_case=True) == [{"Oak": 2, "oak": 1}]


def test_a_word_of_a_megabyte_is_one_term():
    assert counted(["Ab" * 500_000 + " c"], stem="english") == [{"ab" * 500_000: 1, "c": 1}]
