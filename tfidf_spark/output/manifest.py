"""`_manifest.json`: what an output is, how it was made, and what a monitor wants to know."""

import json
import platform
import unicodedata
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from typing import Any, Self

from tfidf_spark import __version__
from tfidf_spark.errors import InputError
from tfidf_spark.settings import OPTIONS, SPARK, Settings, checked, flag, options_in
from tfidf_spark.storage import Storage, without_secrets

FORMAT_VERSION = 1
MANIFEST, SUCCESS, REPORT = "_manifest.json", "_SUCCESS", "report.html"
TABLES = ("vocabulary", "pruned", "vectors", "against_vectors", "pairs", "clusters", "keywords", "rejected")

_SETTINGS_BEFORE_THEIR_OPTIONS = {"spelling": "exact"}
"""How releases behaved before an option existed, where that is not the option's default."""


@dataclass(frozen=True)
class ModelFacts:
    """What a model needs besides its settings and its vocabulary."""

    documents: int
    mean_length: float
    terms: int
    term_bytes: int
    stop_words: list[str]  # Stored whole, so that the model outlives the list or file.


@dataclass(frozen=True)
class Manifest:
    """The manifest's fields, in the order in which they are written."""

    kind: str  # documents, words or model
    settings: dict[str, Any]
    model: ModelFacts
    tables: list[str]
    input: str | None = None
    features_column: str | None = None  # Of a model that is a Pipeline stage.
    counts: dict[str, Any] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> bytes:
        content = {"format_version": FORMAT_VERSION, "written_by": "tfidf-spark", **asdict(self)}
        return json.dumps(content, indent=2).encode() + b"\n"

    @classmethod
    def read(cls, storage: Storage, path: str) -> Self:
        """The manifest of a finished output."""
        is_whole = storage.status(f"{path}/{MANIFEST}") and storage.status(f"{path}/{SUCCESS}")
        return cls.parse(storage.read(f"{path}/{MANIFEST}") if is_whole else None, path)

    @classmethod
    def parse(cls, stored: bytes | None, location: str) -> Self:
        shown = without_secrets(location)
        if stored is None or not (content := _own_content(stored)):
            raise InputError(f"{shown} is not a finished output of tfidf-spark. Name the OUTPUT folder of a run.")
        if content["format_version"] > FORMAT_VERSION:
            raise InputError(f"{shown} has format {content['format_version']}. Upgrade tfidf-spark to read it.")
        known: dict[str, Any] = {name: content[name] for name in cls.__dataclass_fields__}
        known["model"] = ModelFacts(**content["model"])
        known["settings"] = settings_to_store(Settings()) | _SETTINGS_BEFORE_THEIR_OPTIONS | content["settings"]
        return cls(**known)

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
        for name in ("against", "model", "extend", "remove")
    }
    stored = asdict(replace(settings, read_option=tuple(blanked.items()), **places))
    return {name: value for name, value in json.loads(json.dumps(stored)).items() if name not in options_in(SPARK)}


def library_versions(spark_version: str) -> dict[str, str]:
    libraries = {name: version(name) for name in ("numba", "numpy", "pyarrow", "scipy", "pystemmer")}
    python = {"python": platform.python_version(), "unicode": unicodedata.unidata_version}
    return {"tfidf-spark": __version__, "spark": spark_version, **python, **libraries}
