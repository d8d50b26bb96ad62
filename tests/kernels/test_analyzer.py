"""Which terms a text has."""

import sys
import unicodedata
from collections import Counter
from functools import partial

import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from tests import brute
from tests.support import sample_texts
from tfidf_spark import InputError
from tfidf_spark.analysis import analyzer_for, count_query
from tfidf_spark.kernels.text.folding import Folding, folding
from tfidf_spark.settings import Settings

AWKWARD = "aAbZ09 _'-.\n\0ßİıǰΣςéÉﬁ½™℠\u200b\xad\u200d\ufeff\ufe0f\u0301\u0307\u0345"
AWKWARD += "我茶ひカーｶﾞกำัकिा한ㅎㅏ\u1112\u1161\u11ab𐐀😀Ａ，㍿"
RESPELLED = "a .+´،־اأآٱويىیئےۓهةۀہۂەكکـ\u064e\u0651\u0653\u0654\u0655\u0670\ufe71\ufefb"
RESPELLED += "ש\u05b8\u05c1\ufb2aαΆΐϋᾷς\u0301\u0308부산항茶"
texts = st.lists(
    st.none() | st.one_of(st.text(letters, max_size=14) for letters in (AWKWARD, RESPELLED, AWKWARD + RESPELLED)),
    min_size=1,
    max_size=6,
)
spellings = st.fixed_dictionaries(
    {"spelling": st.sampled_from(["fold", "exact"]), "punctuation": st.sampled_from(["split", "drop"])}
)


def counted(texts, **options):
    kind = pa.list_(pa.string()) if options.get("pretokenized") else pa.string()
    counts, terms = analyzer_for(Settings(**options)).count(pa.array([*texts, *texts], kind)[len(texts) :])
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
        ("كَتَبَ أحـــمد إلى مدرسة سؤال", ["كتب", "احمد", "الي", "مدرسه", "سؤال"]),
        ("کیک خانۀ خانه\u0654", ["كيك", "خانه", "خانه"]),
        ("שָׁלוֹם בֵּית־סֵפֶר", ["שלום", "בית", "ספר"]),
        ("Οδός ΟΔΟΣ ὁδὸς προϊόν", ["οδοσ", "οδοσ", "οδοσ", "προιον"]),
        ("부산은 2024년", ["부산", "산은", "2024", "년"]),
        ("crème йод", ["crème", "йод"]),
    ],
)
def test_default_terms(text, terms):
    assert counted([text]) == [Counter(terms)]


@settings(max_examples=1000)
@given(texts, spellings)
@example(["سو\u0654ال"], {})  # This hamza becomes part of its letter, so it cannot just be dropped.
def test_words_are_those_of_the_plain_definition(texts, options):
    assert counted(texts, **options) == [Counter(brute.words(text or "", **options)) for text in texts]


@given(texts, spellings, st.integers(1, 5), st.integers(0, 2))
def test_ngrams_are_those_of_scikit_learn_over_the_same_words(texts, options, least, more):
    sizes, words = (least, least + more), partial(brute.words, **options)
    of_words = CountVectorizer(ngram_range=sizes, tokenizer=words, token_pattern=None, lowercase=False).build_analyzer()
    of_characters = CountVectorizer(ngram_range=sizes, analyzer="char_wb", lowercase=False).build_analyzer()
    assert counted(texts, ngram_range=sizes, **options) == [Counter(of_words(text or "")) for text in texts]
    expected = [Counter(of_characters(" ".join(words(text or "", in_pairs=False)))) for text in texts]
    assert counted(texts, ngram_range=sizes, analyzer="char", **options) == expected


@given(
    st.lists(st.none() | st.lists(st.sampled_from([None, "", "a", "A", "a a", "b", "é.부산은"])), min_size=1),
    st.sampled_from([(1, 1), (1, 2), (2, 2)]),
)
def test_given_terms_are_counted_as_scikit_learn_counts_them(lists, sizes):
    theirs = CountVectorizer(
        ngram_range=sizes, tokenizer=list, token_pattern=None, lowercase=False, stop_words=["b"]
    ).build_analyzer()
    expected = [Counter(theirs(list(filter(None, terms or [])))) for terms in lists]
    assert counted(lists, pretokenized=True, ngram_range=sizes, stop_words=["b"]) == expected


@pytest.mark.parametrize("pattern", [None, r"\S+"])
def test_punctuation_can_be_dropped(pattern):
    found = counted(["K.L.T. PS-LX350H - O’Harra's a+b"], punctuation="drop", token_pattern=pattern)
    assert found == [{"klt": 1, "pslx350h": 1, "oharras": 1, "ab": 1}]


def test_vowel_marks_are_dropped_by_the_kernel_alone(monkeypatch):
    texts = ["كَتَبَ الدَّرْسَ", "שָׁלוֹם", "οδός"]
    counted(texts)  # This fills the table.
    monkeypatch.delattr(Folding, "_normalized")
    assert counted(texts) == [{"كتب": 1, "الدرس": 1}, {"שלום": 1}, {"οδοσ": 1}]


@pytest.mark.parametrize(
    ("options", "text", "terms"),
    [
        ({"stop_words": ["إلى", "είναι"]}, "إِلَى الى بيت ΕΙΝΑΙ", {"بيت": 1}),
        ({"stop_words": "korean"}, "그리고 공동으로 공동체 茶", {"공동": 1, "동체": 1, "茶": 1}),
        ({"stop_words": "english", "punctuation": "drop"}, "don't stop", {"stop": 1}),
        ({"stem": "greek"}, "άνθρωπος ΑΝΘΡΩΠΟΙ ανθρώπων", {"ανθρωπ": 3}),
        ({"stem": "arabic"}, "العلمية العلميه عِلْم", {"علم": 3}),
        ({"stem": "persian"}, "کتابهای كتابهاي کتاب", {"کتاب": 3}),
    ],
)
def test_stop_words_and_stemmers_work_on_folded_text(options, text, terms):
    assert counted([text], **options) == [terms]


@pytest.mark.parametrize(
    ("options", "query", "terms"),
    [
        ({}, "<b>Oak</b>\udcff", ["b", "oak"]),
        ({"strip_html": True}, "<b>Oak</b> &amp;lt;", ["oak", "lt"]),
        ({"pretokenized": True}, '"New York" don\'t', ["New York", "don't"]),
    ],
)
def test_a_query_is_read_as_the_documents_were(options, query, terms):
    assert count_query(query, Settings(**options), [])[1].to_pylist() == terms


def test_every_format_character_is_invisible():
    formats = [chr(point) for point in range(sys.maxunicode) if unicodedata.category(chr(point)) == "Cf"]
    assert [each for each in formats if folding(False, False, True, False).fold(f"a{each}b") != "ab"] == ["\u200b"]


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
