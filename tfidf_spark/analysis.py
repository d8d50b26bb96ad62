"""The analyzer that some settings describe, and what it makes of a query."""

import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import pyarrow as pa

from tfidf_spark.errors import InputError
from tfidf_spark.kernels.arrays import Matrix
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.kernels.text.markup import visible_text
from tfidf_spark.settings import Settings
from tfidf_spark.storage import read_utf8

_QUERY_TERM = re.compile(r'"([^"]+)"|(\S+)')


def analyzer_for(settings: Settings, stop_words: Sequence[str] | None = None) -> Analyzer:
    """A stored model brings its own `stop_words`; otherwise they are looked up now."""
    return Analyzer(
        of_characters=settings.analyzer == "char",
        ngram_range=settings.ngrams,
        token_pattern=settings.token_pattern,
        stop_words=tuple(_stop_words(settings.stop_words) if stop_words is None else stop_words),
        stem=settings.stem,
        strip_accents=settings.strip_accents,
        keep_case=settings.keep_case,
        fold_spelling=settings.spelling == "fold",
        drop_punctuation=settings.punctuation == "drop",
        pretokenized=settings.pretokenized,
    )


def count_query(query: str, settings: Settings, stop_words: Sequence[str]) -> tuple[Matrix, pa.Array]:
    """A query's counts, as one row, and their terms.

    For a pretokenized model, spaces part the terms, and double quotes hold one together: `"new york" bagel`.
    """
    text = query.encode(errors="replace").decode()  # A command line may hold bytes that are not UTF-8.
    analyzer = analyzer_for(settings, stop_words)
    if settings.pretokenized:
        terms = [quoted or bare for quoted, bare in _QUERY_TERM.findall(text)]
        return analyzer.count(pa.array([terms], pa.list_(pa.string())))
    return analyzer.count(pa.array([visible_text(text) if settings.strip_html else text]))


def _stop_words(given: str | tuple[str, ...] | None) -> Sequence[str]:
    return _named_stop_words(given) if isinstance(given, str) else given or ()


def _named_stop_words(name: str) -> Sequence[str]:
    module = vars(import_module("bm25s.stopwords"))  # It is slow to import, so this waits until it is needed.
    lists = {
        key.removeprefix("STOPWORDS_").lower(): words for key, words in module.items() if key.startswith("STOPWORDS_")
    }
    lists["english"] = lists.pop("en_plus")  # This is NLTK's, as the others are; "en" is Lucene's short list.
    del lists["en"]
    if name.lower() in lists:
        return sorted(lists[name.lower()])
    if not Path(name).is_file():
        raise InputError(f"--stop-words {name!r} is neither a file nor one of {', '.join(sorted(lists))}.")
    lines = read_utf8(name).splitlines()
    return sorted({line.strip() for line in lines if line.strip() and not line.lstrip().startswith("#")})
