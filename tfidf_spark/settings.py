"""Every option, once. Flags, TOML keys, Python keywords and the manifest all derive from `Settings`."""

from collections.abc import Iterable, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from difflib import get_close_matches
from typing import Any, Self

import Stemmer

from tfidf_spark import options as check
from tfidf_spark.errors import InputError, shortened
from tfidf_spark.kernels.measures import MEASURES
from tfidf_spark.kernels.weights import IDF, LOGS, NORMS, PPMI, PRESETS, TF, Weighting
from tfidf_spark.recipes import RECIPES, read_recipe

RECIPE, INPUT, COLUMNS, TERMS, WEIGHTS, PAIRS, MORE, RUNS, WORDS, SPARK = (
    "Recipe", "Input", "Documents", "Terms", "Weights", "Pairs", "More output", "Runs", "Words", "Spark",
)  # fmt: skip

_TEXT_AS_IT_IS = {
    "split": None, "strip_html": False, "spelling": "exact", "punctuation": "split", "token_pattern": None,
    "strip_accents": False,
}  # fmt: skip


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
class Settings:
    """What a run does. Values are checked, and brought to one form, when the object is made."""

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

    overwrite: bool = _switch(SPARK, "replace an earlier output, once the new one is complete")
    master: str | None = _option(SPARK, check.text, None, "URL", "where Spark runs (default: here, on all cores)")
    conf: tuple[tuple[str, str], ...] = _option(SPARK, check.pairs, (), "KEY=VALUE", "a Spark setting")
    task_memory: int = _option(SPARK, check.size, "1g", "SIZE", "Python memory for one task; sets block sizes")
    verbose: bool = _switch(SPARK, "show Spark's own log, and tracebacks")
    # fmt: on

    def __post_init__(self) -> None:
        for option in fields(self):
            object.__setattr__(self, option.name, checked(option, getattr(self, option.name)))
        if self.spelling is None:  # Settled here, so that a manifest holds the spelling itself and not "the default".
            object.__setattr__(self, "spelling", "exact" if self.token_pattern or self.pretokenized else "fold")
        for is_wrong, message in self._conflicts():
            if is_wrong:
                raise InputError(message)

    @classmethod
    def from_options(cls, given: Mapping[str, Any], allowed: Iterable[str]) -> Self:
        """Settings from a user's options, which must be among the allowed ones. A recipe gives those it has."""
        names = [*allowed, "recipe"]
        require_known(given, names)
        return cls(**with_recipe(given, names))

    def _conflicts(self) -> list[tuple[Any, str]]:
        is_distance, has_threshold = self.is_distance, self.threshold is not None
        threshold = "--max-distance" if is_distance else "--min-score"
        describes_other = self.against_where or self.against_id_column or self.against_text_column
        alters_ppmi = self.tf or self.idf
        alters_text = [flag(name) for name, value in _TEXT_AS_IT_IS.items() if getattr(self, name) != value]
        return [
            (
                self.pretokenized and alters_text,
                f"--pretokenized takes terms as they are. Drop {' and '.join(alters_text)}.",
            ),
            (self.token_pattern and self.spelling == "fold", "--token-pattern spells exactly. Drop --spelling fold."),
            (not self.text_column, "--text-column needs at least one column."),
            (is_distance and self.min_score is not None, f"{self.measure} is a distance. Use --max-distance."),
            (not is_distance and self.max_distance is not None, f"{self.measure} is a similarity. Use --min-score."),
            (
                (self.min_score or 0) > (highest := MEASURES[self.measure].highest),
                f"--min-score must be a number from 0 to {highest:g} for {self.measure}, not {self.min_score}.",
            ),
            (self.top_k == "all" and not has_threshold, f"--top-k all needs a threshold. Add {threshold}."),
            (self.clusters and not has_threshold, f"--clusters needs a threshold. Add {threshold}."),
            (self.top_k == 0 and self.explain, "--explain needs pairs, and --top-k 0 asks for none."),
            (
                (self.clusters or self.unique_pairs) and not MEASURES[self.measure].is_symmetric,
                f"{self.measure} scores a pair differently from each side. Drop --clusters and --unique-pairs.",
            ),
            (self.against and self.clusters, "--against does not combine with --clusters. Drop one."),
            (self.against and self.unique_pairs, "--against does not combine with --unique-pairs. Drop one."),
            (describes_other and not self.against, "The --against-… options describe OTHER. Add --against OTHER."),
            (self.model and self.extend, "--extend uses its run's model already. Drop --model."),
            (self.remove and not self.extend, "--remove takes documents out of a run. Add --extend PREVIOUS."),
            (self.sync and not self.extend, "--sync compares INPUT with a run. Add --extend PREVIOUS."),
            (self.sync and self.remove, "--sync removes whatever INPUT lacks. Drop --remove."),
            (self.weighting == "ppmi" and alters_ppmi, "--weighting ppmi has no tf or idf to alter."),
            (self.weighting != "ppmi" and self.smoothing is not None, "--smoothing needs --weighting ppmi."),
            (
                self.formulas.tf != "bm25" and (self.k1, self.b) != (None, None),
                "--k1 and --b belong to BM25. Add --weighting bm25 or --tf bm25.",
            ),
            (
                self.context != "document" and (self.analyzer, self.ngrams) != ("word", (1, 1)),
                "--context N counts single words. Drop --analyzer char and --ngram-range.",
            ),
        ]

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
    def threshold(self) -> float | None:
        return self.max_distance if self.is_distance else self.min_score

    @property
    def last_rank(self) -> int:
        """The rank at which a list is full. Ranks are 32-bit, so the greatest stands for no limit."""
        return min(self.top_k, 2**31 - 1) if isinstance(self.top_k, int) else 2**31 - 1

    @property
    def carried(self) -> tuple[str, ...]:
        """The columns that go with a document: those to keep, and those that say which documents may pair."""
        names = (*self.keep_column, *filter(None, [self.within, self.across, self.before]))
        return tuple({name.strip().casefold(): name for name in names}.values())

    def in_effect(self, name: str) -> Any:
        """An option's value, with what a preset or another option implies for it."""
        if name == "ngram_range":
            return self.ngrams
        return getattr(self.formulas if hasattr(self.formulas, name) else self, name)

    def for_other(self) -> Self:
        """The settings with which OTHER is read."""
        id_column = self.against_id_column or self.id_column
        text_column = self.against_text_column or self.text_column
        return replace(self, where=self.against_where, id_column=id_column, text_column=text_column)


OPTIONS: dict[str, Field[Any]] = {option.name: option for option in fields(Settings)}


def with_recipe(given: Mapping[str, Any], allowed: Iterable[str]) -> dict[str, Any]:
    """A user's options, over those settings of their `recipe` that are allowed here."""
    name = checked(OPTIONS["recipe"], given.get("recipe"))
    if name is None or given.get("extend"):  # An increment has all its settings from the earlier run.
        return {**given, "recipe": None} if name else dict(given)
    recipe = read_recipe(name)
    wanted = set(allowed) - _overruled(recipe, given)
    return {option: value for option, value in recipe.items() if option in wanted} | dict(given)


def _overruled(recipe: Mapping[str, Any], given: Mapping[str, Any]) -> set[str]:
    """The options that a recipe must leave alone, because the user's own leave them no meaning."""
    chosen = {name: checked(option, {**recipe, **given}.get(name)) for name, option in OPTIONS.items()}
    is_distance = MEASURES[chosen["measure"]].is_distance
    rules = [
        (chosen["model"], options_in(TERMS, WEIGHTS)),
        (chosen["pretokenized"], list(_TEXT_AS_IT_IS)),
        (chosen["analyzer"] == "word", ["ngram_range"]),
        (chosen["context"] != "document", ["analyzer", "ngram_range"]),
        (chosen["weighting"] != recipe.get("weighting"), ["tf"]),
        (chosen["top_k"] == 0, ["explain"]),
        (is_distance, ["min_score"]),
        (chosen["against"] or chosen["max_distance" if is_distance else "min_score"] is None, ["clusters"]),
    ]
    return {name for applies, names in rules if applies for name in names}


def options_in(*groups: str) -> list[str]:
    """The names of these groups' options."""
    return [name for name, option in OPTIONS.items() if option.metadata["group"] in groups]


_NOT_FOR_WORDS = [
    *options_in(RUNS), *(name for name in OPTIONS if name.startswith("against")),
    "keep_column", "within", "across", "before", "one_to_one", "field_weights",
]  # fmt: skip
COMMAND_OPTIONS = {
    "run": [name for name in OPTIONS if name not in options_in(WORDS)],
    "words": [name for name in OPTIONS if name not in _NOT_FOR_WORDS],
}


def checked(option: Field[Any], value: Any) -> Any:
    """An option's value in its one form. None stands for the default."""
    value = option.default if value is None else value
    try:
        return None if value is None else option.metadata["check"](value)
    except ValueError as error:
        shown = "" if option.metadata["check"] is check.pairs else f", not {shortened(repr(value))}"  # A secret?
        raise InputError(f"{flag(option.name)} {error}{shown}.") from None


def require_known(given: Iterable[str], allowed: Iterable[str]) -> None:
    """Refuse an option that is not allowed here, and suggest the nearest."""
    names = list(allowed)
    for name in given:
        if name not in names:
            nearest = get_close_matches(name, names, 1)
            remedy = f"Did you mean {nearest[0]!r}?" if nearest else f"The options are {', '.join(names)}."
            raise InputError(f"{name!r} is not an option here. {remedy}")
