"""`_manifest.json`: what an output is, how it was made, and what a monitor wants to know."""

import json
import platform
import unicodedata
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from importlib.metadata import version
from typing import Any, Self

from tfidf_spark import __version__
from tfidf_spark.errors import InputError
from tfidf_spark.settings import OPTIONS, SPARK, Settings, checked, flag, options_in
from tfidf_spark.storage import Storage, without_secrets

FORMAT_VERSION = 1
MANIFEST, SUCCESS, REPORT = "_manifest.json", "_SUCCESS", "report.html"
TABLES = (
    "vocabulary",
    "pruned",
    "vectors",
    "against_vectors",
    "pairs",
    "clusters",
    "keywords",
    "rejected",
    "documents",
    "duplicates",
)
ROW_COUNTS = {
    "vectors": "documents",
    "against_vectors": "against_documents",
    "pairs": "pairs",
    "keywords": "keywords",
    "pruned": "pruned_terms",
    "documents": "kept",
    "duplicates": "duplicates",
}
"""The names under which `counts` has the rows of these tables."""

_SETTINGS_BEFORE_THEIR_OPTIONS = {"spelling": "exact"}
"""How releases behaved before an option existed, where that is not the option's default."""


@dataclass(frozen=True)
class ModelFacts:
    """What a model needs besides its settings and its vocabulary."""

    documents: int
    mean_length: float
    terms: int
    stop_words: list[str]  # These are stored whole, so that the model outlives the list or file.
    fingerprints: list[str] = field(default_factory=list)  # These tell its vectors from another model's.


@dataclass(frozen=True)
class Manifest:
    """The manifest's fields, in the order in which they are written."""

    kind: str  # This is documents, words, dedupe or model.
    settings: dict[str, Any]
    model: ModelFacts
    tables: list[str]
    input: str | None = None
    features_column: str | None = None  # Only a model that is a Pipeline stage has one.
    counts: dict[str, Any] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> bytes:
        content = {"format_version": FORMAT_VERSION, "written_by": "tfidf-spark", **asdict(self)}
        return json.dumps(content, indent=2).encode() + b"\n"

    @classmethod
    def parse(cls, stored: bytes | None, location: str) -> Self:
        shown = without_secrets(location)
        if stored is None or not (content := _own_content(stored)):
            raise InputError(f"{shown} is not a finished output of tfidf-spark. Name the OUTPUT folder of a run.")
        if content["format_version"] > FORMAT_VERSION:
            raise InputError(f"{shown} has format {content['format_version']}. Upgrade tfidf-spark to read it.")
        if later := [name for name in content["settings"] if name not in OPTIONS]:
            raise InputError(f"{shown} was made with the option {later[0]!r}. Upgrade tfidf-spark to read it.")
        defaults = settings_to_store(Settings()) | _SETTINGS_BEFORE_THEIR_OPTIONS
        content["settings"] = defaults | content["settings"]
        content["model"] = ModelFacts(**_fields_of(ModelFacts, content["model"]))
        return cls(**_fields_of(cls, content))

    def rows_of(self, table: str) -> int | None:
        """How many rows a table was written with, if the release that wrote it counted them."""
        rows = {name: self.counts.get(key) for name, key in ROW_COUNTS.items()}
        rows |= {"clusters": rows["vectors"], "rejected": self.dropped.get("malformed records")}
        return self.model.terms if table == "vocabulary" else rows.get(table)

    def summary(self) -> dict[str, str]:
        """A run's counts, as a person reads them."""
        counts, rows = (
            self.counts | ({"terms": self.model.terms} if "vocabulary" in self.tables else {}),
            "words" if self.kind == "words" else "documents",
        )
        labels = {
            "documents": rows,
            "empty_documents": f"empty {rows}",
            "against_documents": "documents in OTHER",
            "added": "new or replacing",
            "replaced_or_removed": "replaced or removed",
            "terms": "contexts" if self.kind == "words" else "terms",
            "kept": "kept",
            "duplicates": "dropped as duplicates",
            "pairs": "pairs",
            "clusters": "clusters of 2 or more",
            "clustered_documents": f"{rows} in those",
        }
        facts = {label: counts[name] for name, label in labels.items() if name in counts}
        facts |= {f"left out: {reason}": count for reason, count in self.dropped.items()}
        recall = {"measured recall": f"{counts['recall']:.3f}"} if "recall" in counts else {}
        return {label: f"{count:,}" for label, count in facts.items()} | recall

    def stored_settings(self) -> Settings:
        return Settings(**self.settings)

    def impose(self, names: list[str], given: Mapping[str, Any]) -> dict[str, Any]:
        """The given options, with these taken from the stored run. One that contradicts it is an error."""
        stored = self.stored_settings()
        for name in names:
            if given.get(name) is not None and checked(OPTIONS[name], given[name]) != stored.in_effect(name):
                raise InputError(
                    f"{flag(name)} {given[name]!r} contradicts the earlier run, which has "
                    f"{stored.in_effect(name)!r}. Drop the option, or fit a new model."
                )
        return {**given, **{name: getattr(stored, name) for name in names}}


def _fields_of(kind: type, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Releases may add and drop fields. One that is added needs a default, for the manifests that lack it."""
    return {each.name: stored[each.name] for each in fields(kind) if each.name in stored}


def is_output(storage: Storage, path: str) -> bool:
    """Whether a folder has a manifest of this job."""
    return bool(storage.status(f"{path}/{MANIFEST}") and _own_content(storage.read(f"{path}/{MANIFEST}")))


def _own_content(stored: bytes) -> dict[str, Any]:
    try:
        content = dict(json.loads(stored))
    except (ValueError, TypeError):
        return {}
    return content if content.get("written_by") == "tfidf-spark" else {}


def settings_to_store(settings: Settings) -> dict[str, Any]:
    """Settings as JSON values, with no credential: no Spark setting, no reader option's value, no URI's secret."""
    blanked = {key: "***" for key, _ in settings.read_option}
    places: dict[str, Any] = {
        name: without_secrets(getattr(settings, name) or "") or None
        for name in ("against", "pairs", "model", "extend", "remove")
    }
    stored = asdict(replace(settings, read_option=tuple(blanked.items()), **places))
    return {name: value for name, value in json.loads(json.dumps(stored)).items() if name not in options_in(SPARK)}


def library_versions(spark_version: str) -> dict[str, str]:
    libraries = {name: version(name) for name in ("numba", "numpy", "pyarrow", "scipy", "pystemmer")}
    python = {"python": platform.python_version(), "unicode": unicodedata.unidata_version}
    return {"tfidf-spark": __version__, "spark": spark_version, **python, **libraries}
