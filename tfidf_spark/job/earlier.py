"""What a run takes from the earlier one that `--model` or `--extend` names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from tfidf_spark.errors import InputError
from tfidf_spark.output.manifest import MANIFEST
from tfidf_spark.output.stored import StoredRun
from tfidf_spark.output.tables import open_run, read_table, read_vocabulary
from tfidf_spark.pipeline import Base
from tfidf_spark.reading.corpus import read_ids
from tfidf_spark.settings import OPTIONS, PAIRS, SPARK, TERMS, WEIGHTS, Settings, for_dedupe, options_in, with_recipe
from tfidf_spark.storage import is_remote, locate

_OF_MODEL = options_in(TERMS, WEIGHTS)
_OF_PAIRS = [name for name in options_in(PAIRS) if name != "pairs"]  # That has a refusal of its own.
_OF_RUN = [*_OF_MODEL, *_OF_PAIRS, "keep_column", "split", "explain", "keywords", "clusters"]
_AS_DEFAULTS = ["id_column", "text_column", "report"]  # An increment may differ in these.


def settings_of(kind: str, given: Mapping[str, Any], spark: SparkSession | None) -> tuple[Settings, StoredRun | None]:
    """A run's settings, with those that it inherits, and the run that it inherits them from."""
    if kind != "words" and str(given.get("weighting")).lower() == "ppmi":
        raise InputError("--weighting ppmi is for `tfidf-spark words`. Choose another.")
    given = for_dedupe(given) if kind == "dedupe" else with_recipe(given, OPTIONS)
    if not (location := _earlier_location(given)):
        return Settings(**given), None
    previous = open_run(spark, location)
    stored = previous.manifest.settings
    if not given.get("extend"):
        fields = {"text_column": stored["text_column"]} if stored["field_weights"] else {}  # The weights are theirs.
        return Settings(**fields | previous.manifest.impose(_OF_MODEL, given)), previous
    if previous.manifest.kind == "model":
        raise InputError("A saved model has no documents to extend. Use --model.")
    if stored["against"] or stored["pairs"] or stored["unique_pairs"]:
        raise InputError("A run made with --against, --pairs or --unique-pairs cannot be extended. Use --model.")
    if previous.manifest.counts["has_generated_ids"]:
        raise InputError("That run had no id column, so its documents cannot be told from new ones. Use --model.")
    defaults = {name: stored[name] for name in _AS_DEFAULTS}
    return Settings(**defaults | previous.manifest.impose(_OF_RUN, given)), previous


def settings_before_spark(kind: str, given: Mapping[str, Any]) -> Settings:
    """Refuse what can be refused without Spark. An earlier run that is not on this disk has to wait for it."""
    location = _earlier_location(given)
    if not location or (not is_remote(location) and Path(locate(location)[1], MANIFEST).exists()):
        return settings_of(kind, given, None)[0]
    return Settings(**{name: value for name, value in given.items() if name in options_in(SPARK)})


def _earlier_location(given: Mapping[str, Any]) -> str | None:
    named = Settings(model=given.get("model"), extend=given.get("extend"))
    return named.model or named.extend


def base_of(spark: SparkSession, previous: StoredRun | None, settings: Settings) -> Base:
    if previous is None:
        return Base()
    needed = [name for name in ("vectors", "pairs", "clusters") if settings.extend and name in previous.manifest.tables]
    removed = read_ids(spark, settings.remove, settings) if settings.remove else None
    return Base(read_vocabulary(spark, previous), {name: read_table(spark, previous, name) for name in needed}, removed)
