"""Every option, once. Flags, TOML keys, Python keywords and the manifest all derive from this table."""

from collections.abc import Iterable
from dataclasses import Field, dataclass, field, fields, replace
from difflib import get_close_matches
from typing import Any

import Stemmer

from tfidf_spark import options as check
from tfidf_spark.errors import InputError, shortened
from tfidf_spark.kernels.measures import MEASURES
from tfidf_spark.kernels.weights import IDF, LOGS, NORMS, PPMI, PRESETS, TF, Weighting
from tfidf_spark.recipes import RECIPES

RECIPE, INPUT, COLUMNS, TERMS, WEIGHTS, PAIRS, MORE, RUNS, WORDS, DEDUPE, SPARK = (
    "Recipe", "Input", "Documents", "Terms", "Weights", "Pairs", "More output", "Runs", "Words", "Dedupe", "Spark",
)  # fmt: skip


A_FRAME = "a DataFrame"
"""This stands for the location of an input that was passed from Python."""


def _option(group: str, checked: check.Check, default: Any, metavar: str | tuple[str, str], about: str) -> Any:
    return field(default=default, metadata={"group": group, "check": checked, "metavar": metavar, "help": about})


def _choice(group: str, names: Iterable[str], default: str | None, about: str) -> Any:
    return _option(group, check.one_of(list(names)), default, "NAME", f"{about}: {', '.join(names)}")


def _switch(group: str, about: str) -> Any:
    return _option(group, check.switch, False, "", about)


def flag(name: str) -> str:
    """An option's name on the command line."""
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Options:
    """The options, and what follows from their values. `Settings` adds the checks."""

    # fmt: off
    recipe: str | None = _choice(RECIPE, RECIPES, None, "settings for a common job; --config and flags win")

    format: str | None = _option(INPUT, check.text, None, "NAME",
        "parquet, orc, csv, tsv, json, text (a document a file), lines (a document a line), or any other "
        "Spark source (default: from the file names)")
    where: str | None = _option(INPUT, check.text, None, "SQL", "read only the rows that meet this condition")
    encoding: str = _option(INPUT, check.encoding, "utf-8", "NAME", "the encoding of text files")
    read_option: tuple[tuple[str, str], ...] = _option(INPUT, check.pairs, (), "KEY=VALUE",
        "an option for the reader")
    on_bad_row: str = _choice(INPUT, ("fail", "skip"), "fail", "what a malformed record does")

    id_column: str = _option(COLUMNS, check.text, "id", "COLUMN", "the column that names a document")
    text_column: tuple[str, ...] = _option(COLUMNS, check.texts, ("text",), "COLUMN",
        "the column with the text; several are joined")
    keep_column: tuple[str, ...] = _option(COLUMNS, check.texts, (), "COLUMN",
        "a column to carry into the vectors and pairs")
    split: str | None = _option(COLUMNS, check.split, None, "paragraph|line|words:N",
        "make each such part of a text a document")

    strip_html: bool = _switch(TERMS, "take the text that a browser would show")
    pretokenized: bool = _switch(TERMS, "the text column is an array of terms, taken as they are")
    spelling: str | None = _choice(TERMS, ("fold", "exact"), None,
        "whether optional marks and letter variants count (default: fold; exact with --token-pattern)")
    punctuation: str = _choice(TERMS, ("split", "drop"), "split", "what punctuation inside a word does")
    analyzer: str = _choice(TERMS, ("word", "char"), "word", "what terms are made of")
    ngram_range: tuple[int, int] | None = _option(TERMS, check.ngram_range, None, ("MIN", "MAX"),
        "words or characters in a term (default: 1 1; 3 3 for char)")
    token_pattern: str | None = _option(TERMS, check.pattern, None, "REGEX",
        "words are this pattern's matches in the lower-cased text")
    stop_words: str | tuple[str, ...] | None = _option(TERMS, check.name_or_words, None, "LANGUAGE|FILE",
        "words to leave out")
    stem: str | None = _option(TERMS, check.one_of(Stemmer.algorithms()), None, "LANGUAGE",
        "reduce words to their Snowball stems")
    strip_accents: bool = _switch(TERMS, "take the accents off Latin letters")
    keep_case: bool = _switch(TERMS, "tell upper from lower case")
    min_df: int | str | None = _option(TERMS, check.count_or_share, None, "N|N%", "drop terms in fewer documents")
    max_df: int | str | None = _option(TERMS, check.count_or_share, None, "N|N%", "drop terms in more documents")
    max_features: int | None = _option(TERMS, check.whole_number(1), None, "N",
        "keep only this many terms, highest df first")

    weighting: str = _choice(WEIGHTS, (*PRESETS, "ppmi"), "textbook", "a preset (ppmi is for words)")
    tf: str | None = _choice(WEIGHTS, TF, None, "alter the preset's term frequency")
    idf: str | None = _choice(WEIGHTS, IDF, None, "alter the preset's inverse document frequency")
    norm: str | None = _choice(WEIGHTS, NORMS, None, "alter the preset's norm")
    log_base: str | None = _choice(WEIGHTS, LOGS, None, "alter the preset's logarithm")
    field_weights: tuple[float, ...] = _option(WEIGHTS, check.weights, (), "W",
        "one weight for each --text-column; each field is weighed apart, at unit length")
    k1: float | None = _option(WEIGHTS, check.real_number(0, 1000), None, "X", "BM25's saturation (default: 1.2)")
    b: float | None = _option(WEIGHTS, check.real_number(0, 1), None, "X", "BM25's length effect (default: 0.75)")

    measure: str = _choice(PAIRS, MEASURES, "cosine", "how documents are compared")
    top_k: int | str = _option(PAIRS, check.whole_number(0, words=("all",)), 10, "K",
        "neighbours for each document; 0 for vectors only; all needs a threshold")
    min_score: float | None = _option(PAIRS, check.real_number(0), None, "X", "the least similarity to list")
    max_distance: float | None = _option(PAIRS, check.real_number(0), None, "X", "the greatest distance to list")
    recall: float = _option(PAIRS, check.share, 1.0, "R",
        "the share of the neighbours that must be found; below 1, a large search is far quicker")
    unique_pairs: bool = _switch(PAIRS, "list each pair once, smaller id first")
    within: str | None = _option(PAIRS, check.text, None, "COLUMN", "pair only documents that agree on this")
    across: str | None = _option(PAIRS, check.text, None, "COLUMN", "pair only documents that differ in this")
    before: str | None = _option(PAIRS, check.text, None, "COLUMN", "list only neighbours with a smaller value in this")
    pairs: str | None = _option(PAIRS, check.text, None, "FILE", "score just these pairs (id, neighbor_id)")
    one_to_one: bool = _switch(PAIRS, "with --against, keep the best pairs that share no document")
    against: str | None = _option(PAIRS, check.text, None, "OTHER", "find the matches in this corpus")
    against_where: str | None = _option(PAIRS, check.text, None, "SQL", "--where for OTHER (default: every row)")
    against_id_column: str | None = _option(PAIRS, check.text, None, "COLUMN", "--id-column for OTHER")
    against_text_column: tuple[str, ...] = _option(PAIRS, check.texts, (), "COLUMN", "--text-column for OTHER")
    against_keep_column: tuple[str, ...] = _option(PAIRS, check.texts, (), "COLUMN", "--keep-column for OTHER")

    explain: int = _option(MORE, check.whole_number(0), 0, "N", "give each pair its N weightiest shared terms")
    keywords: int = _option(MORE, check.whole_number(0), 0, "N", "write each document's N weightiest terms")
    clusters: bool = _switch(MORE, "group the documents that pairs at the threshold connect")
    report: bool = _switch(MORE, "write report.html")

    model: str | None = _option(RUNS, check.text, None, "PREVIOUS", "use that output's terms and weights")
    extend: str | None = _option(RUNS, check.text, None, "PREVIOUS", "add INPUT to that output's documents")
    sync: bool = _switch(RUNS, "with --extend, INPUT is the whole corpus: find what was added, changed and removed")
    remove: str | None = _option(RUNS, check.text, None, "IDS", "with --extend, a file of ids to take out")

    context: int | str = _option(WORDS, check.whole_number(1, 100, ("document",)), "document", "document|N",
        "a word's vector runs over documents, or over the words within N either side")
    smoothing: float | None = _option(WORDS, check.real_number(0, 1), None, "X",
        "for ppmi, raise the contexts' counts to this power")

    prefer: str = _option(DEDUPE, check.text, "longest", "longest|commonest|COLUMN",
        "which of some duplicates to keep: by their text, or by the greatest value of a column")

    overwrite: bool = _switch(SPARK, "replace an earlier output, once the new one is complete")
    master: str | None = _option(SPARK, check.text, None, "URL",
        "where Spark runs, or sc://HOST for Spark Connect (default: here, on all cores)")
    conf: tuple[tuple[str, str], ...] = _option(SPARK, check.pairs, (), "KEY=VALUE", "a Spark setting")
    task_memory: int = _option(SPARK, check.size, "1g", "SIZE", "Python memory for one task; sets block sizes")
    verbose: bool = _switch(SPARK, "show Spark's own log, and tracebacks")
    # fmt: on

    @property
    def formulas(self) -> Weighting:
        """The preset, with what the other options alter."""
        altered = {part.name: getattr(self, part.name) for part in fields(Weighting)}
        preset = PPMI if self.weighting == "ppmi" else PRESETS[self.weighting]
        return replace(preset, **{name: value for name, value in altered.items() if value is not None})

    @property
    def ngrams(self) -> tuple[int, int]:
        return self.ngram_range or ((3, 3) if self.analyzer == "char" else (1, 1))

    @property
    def is_distance(self) -> bool:
        return MEASURES[self.measure].is_distance

    @property
    def has_bm25_queries(self) -> bool:
        """Whether INPUT holds queries, which take no part in the model and are not weighed by it."""
        return self.measure == "bm25"

    @property
    def threshold(self) -> float | None:
        return self.max_distance if self.is_distance else self.min_score

    @property
    def last_rank(self) -> int:
        """The rank at which a list is full. Ranks are 32-bit, so the greatest stands for no limit."""
        return min(self.top_k, 2**31 - 1) if isinstance(self.top_k, int) else 2**31 - 1

    @property
    def carried(self) -> tuple[str, ...]:
        """The columns that go with a document: those to keep, and those that say which documents may pair."""
        names = (*self.keep_column, *filter(None, [self.within, self.across, self.before, self.preferred_column]))
        return tuple({name.strip().casefold(): name for name in names}.values())

    @property
    def preferred_column(self) -> str | None:
        return None if self.prefer in ("longest", "commonest") else self.prefer

    def in_effect(self, name: str) -> Any:
        """An option's value, with what a preset or another option implies for it."""
        if name == "ngram_range":
            return self.ngrams
        return getattr(self.formulas if hasattr(self.formulas, name) else self, name)


OPTIONS: dict[str, Field[Any]] = {option.name: option for option in fields(Options)}


def options_in(*groups: str) -> list[str]:
    """The names of these groups' options."""
    return [name for name, option in OPTIONS.items() if option.metadata["group"] in groups]


_NOT_FOR_WORDS = [
    *options_in(RUNS, DEDUPE), *(name for name in OPTIONS if name.startswith("against")),
    "keep_column", "within", "across", "before", "one_to_one", "field_weights",
]  # fmt: skip
COMMAND_OPTIONS = {
    "run": [name for name in OPTIONS if name not in options_in(WORDS, DEDUPE)],
    "words": [name for name in OPTIONS if name not in _NOT_FOR_WORDS],
    "dedupe": [
        *options_in(RECIPE, INPUT), "id_column", "text_column", *options_in(TERMS, WEIGHTS),
        "measure", "min_score", "max_distance", "within", *options_in(DEDUPE, SPARK),
    ],
}  # fmt: skip


def checked(option: Field[Any], value: Any) -> Any:
    """An option's value in its one form. None stands for the default."""
    value = option.default if value is None else value
    try:
        return None if value is None else option.metadata["check"](value)
    except ValueError as error:
        may_be_secret = option.metadata["check"] is check.pairs
        shown = "" if may_be_secret else f", not {shortened(repr(value))}"
        raise InputError(f"{flag(option.name)} {error}{shown}.") from None


def require_known(given: Iterable[str], allowed: Iterable[str]) -> None:
    """Refuse an option that is not allowed here, and suggest the nearest."""
    names = list(allowed)
    for name in given:
        if name not in names:
            nearest = get_close_matches(name, names, 1)
            remedy = f"Did you mean {nearest[0]!r}?" if nearest else f"The options are {', '.join(names)}."
            raise InputError(f"{name!r} is not an option here. {remedy}")
