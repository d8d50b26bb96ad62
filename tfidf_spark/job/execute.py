"""What surrounds the pipeline in a run: settings, checked inputs, the manifest, and publishing."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from pyspark.sql import DataFrame, SparkSession

from tfidf_spark.analysis import analyzer_for
from tfidf_spark.dataflow.blocks import to_blocks
from tfidf_spark.dataflow.frames import union_of
from tfidf_spark.dataflow.session import materialize
from tfidf_spark.errors import InputError, input_errors_unwrapped
from tfidf_spark.job.earlier import base_of, settings_of
from tfidf_spark.job.tally import counts_of, notes_on
from tfidf_spark.job.timeline import Timeline
from tfidf_spark.messages import each_corpus
from tfidf_spark.output.manifest import REPORT, Manifest, library_versions, settings_to_store
from tfidf_spark.output.publishing import Staging
from tfidf_spark.output.report import render_report
from tfidf_spark.output.saved_work import SavedWork
from tfidf_spark.output.tables import require_shared
from tfidf_spark.output.writing import model_facts, publish, write_tables
from tfidf_spark.pipeline import Computed, dedupe_pipeline, documents_pipeline, words_pipeline
from tfidf_spark.reading.corpus import Corpus, corpus_of, read_corpus
from tfidf_spark.reading.pair_lists import find_pairs, read_pairs
from tfidf_spark.reading.sources import Source, find_source
from tfidf_spark.reading.whole_rows import read_whole_rows
from tfidf_spark.search.saving import saving_to
from tfidf_spark.settings import A_FRAME, Settings
from tfidf_spark.stages.duplicates import kept_rows
from tfidf_spark.storage import locate, without_secrets

_PIPELINES = {"documents": documents_pipeline, "words": words_pipeline, "dedupe": dedupe_pipeline}


class Finished(NamedTuple):
    """What a run computed, and its manifest."""

    computed: Computed
    manifest: Manifest


def execute(
    kind: str,
    source: str | DataFrame,
    output: str | None,
    given: Mapping[str, Any],
    spark: SparkSession,
    timeline: Timeline | None = None,
) -> Finished:
    """Run the pipeline for `documents`, `words` or `dedupe`, and publish its tables if there is an output."""
    timeline = timeline or Timeline()
    timeline.spark, stage = spark, timeline.stage
    location = A_FRAME if isinstance(source, DataFrame) else without_secrets(source)
    frames = {name: given[name] for name in ("against", "pairs") if isinstance(given.get(name), DataFrame)}
    given = {**given, **dict.fromkeys(frames, A_FRAME)}
    with ExitStack() as stack, input_errors_unwrapped():
        settings, previous = settings_of(kind, given, spark)
        analyzer = analyzer_for(settings, previous.manifest.model.stop_words if previous else None)
        inputs = [source, frames.get("against", settings.against)][: 1 + bool(settings.against)]
        sources = each_corpus(inputs, settings, partial(_found, spark))
        listed = frames.get("pairs") or (find_pairs(spark, settings.pairs) if settings.pairs else None)
        staging = None
        if output is not None:
            used = [path for each in (*sources, listed) if isinstance(each, Source) for path in each.roots]
            used += [previous.path] if previous else []
            staging = stack.enter_context(_staging(spark, output, used, [kind, location], settings))
            stack.enter_context(saving_to(SavedWork(spark, staging)))
            # By then the workers have started, so the check costs no time, and the long stages are still to come.
            timeline.before["vocabulary"] = partial(require_shared, spark, staging.storage.uri(staging.output))

        with previous.unchanged() if previous else nullcontext():
            with stage("read", "reading documents"):
                corpora = each_corpus(sources, settings, partial(read_whole_rows if kind == "dedupe" else _read, spark))
                base = base_of(spark, previous, settings)
                base = replace(base, listed=read_pairs(spark, listed, settings.encoding)) if listed else base
            computed = _PIPELINES[kind]([each.documents for each in corpora], base, analyzer, settings, stage)
            if kind == "dedupe":
                with stage("documents", "reading the rows that stay"):
                    duplicates, read = computed.tables["duplicates"], computed.counts.documents
                    computed.tables["documents"] = kept_rows(corpora[0].rows, duplicates, read, settings.task_memory)
            if rejected := [corpus.rejected for corpus in corpora if corpus.rejected is not None]:
                computed.tables["rejected"] = to_blocks(union_of(rejected)).materialize()
            if staging:
                with stage("write", "writing the tables"):
                    write_tables(staging, computed.tables)

        manifest = Manifest(
            kind=kind,
            settings=settings_to_store(settings),
            model=model_facts(computed.vocabulary, analyzer),
            tables=list(computed.tables),
            input=location,
            counts=counts_of(computed) | {"has_generated_ids": corpora[0].has_generated_ids},
            dropped=dict(sum((corpus.dropped for corpus in corpora), Counter[str]())),
            seconds=timeline.seconds(),
            notes=[note for corpus in corpora for note in corpus.notes] + notes_on(computed, settings),
            versions=library_versions(spark.version),
        )
        if staging and settings.report:
            with stage("report", "writing the report"):
                page = render_report(computed.tables, [corpus.documents for corpus in corpora], manifest)
                staging.storage.write(f"{staging.output}/{REPORT}", page.encode())
            manifest = replace(manifest, seconds=timeline.seconds())
        if staging:
            with stage("publish", "publishing"):
                publish(staging, manifest)
    return Finished(computed, manifest)


def _found(spark: SparkSession, source: Any, settings: Settings) -> Source | DataFrame:
    return source if isinstance(source, DataFrame) else find_source(spark, source, settings)


def _read(spark: SparkSession, source: Source | DataFrame, settings: Settings) -> Corpus:
    if isinstance(source, Source):
        return read_corpus(spark, source, settings)
    corpus = corpus_of(source, settings)
    # The report reads the texts again, and a DataFrame may give other rows each time.
    return replace(corpus, documents=materialize(corpus.documents)) if settings.report else corpus


def _staging(spark: SparkSession, output: str, used: list[str], call: list[str], settings: Settings) -> Staging:
    """The staging folder of an output that is apart from all the paths that the run reads."""
    storage, target = locate(output, spark)
    real = storage.real(target)
    for path in map(storage.real, used):
        if f"{path}/".startswith(f"{real}/") or f"{real}/".startswith(f"{path}/"):
            raise InputError(
                f"OUTPUT {without_secrets(real)} overlaps {without_secrets(path)}, which this run reads. "
                "Choose an OUTPUT outside it."
            )
    command = hashlib.sha256(json.dumps([*call, settings_to_store(settings)]).encode()).hexdigest()
    # Two DataFrames cannot be told apart, so no call with one counts as the same call again.
    has_frame = A_FRAME in (*call, settings.against, settings.pairs)
    return Staging(storage, target, settings.overwrite, "" if has_frame else command)
