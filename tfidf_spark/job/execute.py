"""What surrounds the stages of any command: a session, settings, checked inputs, and publishing."""

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from tfidf_spark.analysis import analyzer_for
from tfidf_spark.errors import InputError, input_errors_unwrapped
from tfidf_spark.job.context import Job
from tfidf_spark.job.progress import Progress
from tfidf_spark.job.report import render_report
from tfidf_spark.job.session import is_on_one_machine, job_session
from tfidf_spark.output.manifest import MANIFEST, REPORT, Manifest, library_versions, settings_to_store
from tfidf_spark.output.publishing import Staging
from tfidf_spark.output.tables import StoredRun, TableWriter, model_facts
from tfidf_spark.reading.sources import find_source
from tfidf_spark.settings import OPTIONS, PAIRS, SPARK, TERMS, WEIGHTS, Settings, options_in, with_recipe
from tfidf_spark.stages.frames import SCRATCH_DIR
from tfidf_spark.stages.vocabulary import Vocabulary
from tfidf_spark.storage import LocalStorage, Storage, locate, without_secrets

_OF_MODEL = options_in(TERMS, WEIGHTS)
_OF_RUN = [*_OF_MODEL, *options_in(PAIRS), "keep_column", "split", "explain", "keywords", "clusters"]
_AS_DEFAULTS = ["id_column", "text_column", "report"]  # An increment may differ in these.


Stages = Callable[[Job], Vocabulary]


def execute(
    kind: str, stages: Stages, location: str, output: str, given: Mapping[str, Any], spark: SparkSession | None = None
) -> Manifest:
    """Run a command's stages and publish what they wrote. With no session given, it makes its own."""
    given = with_recipe(given, OPTIONS)
    # Bad options are refused before Spark starts, as far as they do not depend on an earlier run.
    depends = given.get("model") or given.get("extend")
    early = Settings(**{name: value for name, value in given.items() if not depends or name in options_in(SPARK)})
    with Progress() as progress, ExitStack() as stack, input_errors_unwrapped():
        with progress.stage("start", "starting Spark"):
            spark = progress.spark = spark or stack.enter_context(job_session(early))
        previous = StoredRun.open(spark, depends) if depends else None
        settings = Settings(**_inherited(given, previous))
        analyzer = analyzer_for(settings, previous.manifest.model.stop_words if previous else None)
        sources = [find_source(spark, each, settings) for each in filter(None, (location, settings.against))]
        storage, target = locate(output, spark)
        used = [path for source in sources for path in source.roots] + ([previous.path] if previous else [])
        _require_apart(storage, target, used)

        stored = settings_to_store(settings)
        command = hashlib.sha256(json.dumps([kind, without_secrets(location), stored]).encode()).hexdigest()
        staging = stack.enter_context(Staging(storage, target, settings.overwrite, command))
        stack.callback(spark.sparkContext.cancelAllJobs)  # After a failure, before their folder is removed.
        if not spark.conf.get(SCRATCH_DIR, None) and not is_on_one_machine(spark):  # Executors can be lost.
            spark.conf.set(SCRATCH_DIR, storage.uri(staging.scratch))
            stack.callback(spark.conf.unset, SCRATCH_DIR)
        is_at_hand = isinstance(storage, LocalStorage) and is_on_one_machine(spark)
        folder, scratch = (Path(staging.output), Path(staging.scratch)) if is_at_hand else (None, None)
        tables = TableWriter(storage.uri(staging.output), folder)
        job = Job(spark, settings, analyzer, previous, sources, tables, progress, scratch)
        vocabulary = stages(job)

        manifest = Manifest(
            kind=kind,
            settings=stored,
            model=model_facts(vocabulary, analyzer),
            tables=list(job.tables.tallies),
            input=without_secrets(location),
            counts=job.counts,
            dropped=dict(job.dropped),
            seconds=progress.all_seconds(),
            notes=job.notes,
            versions=library_versions(spark.version),
        )
        if settings.report:
            with progress.stage("report", "writing the report"):
                storage.write(f"{staging.output}/{REPORT}", render_report(job, manifest).encode())
            manifest = replace(manifest, seconds=progress.all_seconds())
        with progress.stage("publish", "publishing"):
            storage.write(f"{staging.output}/{MANIFEST}", manifest.to_json())
            staging.publish()
    return manifest


def _inherited(given: Mapping[str, Any], previous: StoredRun | None) -> Mapping[str, Any]:
    if previous is None:
        return given
    if not given.get("extend"):
        return previous.manifest.impose(_OF_MODEL, given)
    stored = previous.manifest.settings
    if previous.manifest.kind == "model":
        raise InputError("A saved model has no documents to extend. Use --model.")
    if stored["against"] or stored["unique_pairs"]:
        raise InputError("A run made with --against or --unique-pairs cannot be extended. Use --model.")
    if previous.manifest.counts["has_generated_ids"]:
        raise InputError("That run had no id column, so its documents cannot be told from new ones. Use --model.")
    defaults = {name: stored[name] for name in _AS_DEFAULTS}
    return defaults | previous.manifest.impose(_OF_RUN, given)


def _require_apart(storage: Storage, target: str, used: list[str]) -> None:
    target = storage.real(target)
    for path in map(storage.real, used):
        if f"{path}/".startswith(f"{target}/") or f"{target}/".startswith(f"{path}/"):
            raise InputError(
                f"OUTPUT {without_secrets(target)} overlaps {without_secrets(path)}, which this run reads. "
                "Choose an OUTPUT outside it."
            )
