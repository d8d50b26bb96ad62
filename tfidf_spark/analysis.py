"""The analyzer that some settings describe."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from tfidf_spark.errors import InputError
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.settings import Settings
from tfidf_spark.storage import read_utf8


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
    )


def _stop_words(name: str | None) -> Sequence[str]:
    if name is None:
        return ()
    module = vars(import_module("bm25s.stopwords"))  # Slow to import, so only on request.
    lists = {
        key.removeprefix("STOPWORDS_").lower(): words for key, words in module.items() if key.startswith("STOPWORDS_")
    }
    lists["english"] = lists.pop("en_plus")  # NLTK's list, as for the other languages; "en" is Lucene's short one.
    del lists["en"]
    if name.lower() in lists:
        return sorted(lists[name.lower()])
    if not Path(name).is_file():
        raise InputError(f"--stop-words {name!r} is neither a file nor one of {', '.join(sorted(lists))}.")
    lines = read_utf8(name).splitlines()
    return sorted({line.strip() for line in lines if line.strip() and not line.lstrip().startswith("#")})
