"""The whole pipeline in one call."""

import os
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from tfidf_spark.analysis import analyzer_for
from tfidf_spark.api.calls import python_call, spark_frame
from tfidf_spark.api.model import TfidfModel
from tfidf_spark.errors import InputError
from tfidf_spark.job.execute import Finished, execute
from tfidf_spark.output.manifest import Manifest
from tfidf_spark.settings import COMMAND_OPTIONS, require_known

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Result:
    """A run's model and manifest, and each of its tables. One that its options did not ask for is None."""

    model: TfidfModel
    manifest: Manifest
    vocabulary: DataFrame
    vectors: DataFrame
    pairs: DataFrame | None = None
    against_vectors: DataFrame | None = None
    clusters: DataFrame | None = None
    keywords: DataFrame | None = None
    pruned: DataFrame | None = None
    rejected: DataFrame | None = None


@python_call
def run(
    docs: DataFrame | Location,
    output: Location | None = None,
    *,
    spark: SparkSession | None = None,
    **options: Any,
) -> Result:
    """Compute what `tfidf-spark run` does, in the caller's session. With an output, also publish it as that does.

    `docs`, `against` and `pairs` are each a DataFrame or any INPUT. Keywords are the command's options.

        result = run(docs, top_k=10, explain=3)
        result.pairs.show()
    """
    require_known(options, _keywords_of("run"))
    if options.get("report") and output is None:
        raise InputError("The report is a file of the output. Pass output=.")
    options |= {name: _corpus(options[name]) for name in ("against", "pairs") if options.get(name) is not None}
    computed, manifest = _execute("documents", docs, output, options, spark)
    assert computed.vocabulary
    settings = manifest.stored_settings()
    model = TfidfModel(settings, analyzer_for(settings, manifest.model.stop_words), computed.vocabulary)
    return Result(model, manifest, **{name: table.to_rows() for name, table in computed.tables.items()})


@dataclass(frozen=True)
class Deduplicated:
    """The rows that stay, with all their columns; and id, kept_id and score for each that was dropped."""

    manifest: Manifest
    documents: DataFrame
    duplicates: DataFrame
    rejected: DataFrame | None = None


@python_call
def dedupe(
    docs: DataFrame | Location, output: Location | None = None, *, spark: SparkSession | None = None, **options: Any
) -> Deduplicated:
    """Remove near-duplicates as `tfidf-spark dedupe` does. With an output, also publish the result as that does.

    A document is dropped if and only if an earlier, kept one reaches the threshold with it:

        clean = dedupe(docs, min_score=0.8, prefer="longest").documents
    """
    require_known(options, _keywords_of("dedupe"))
    computed, manifest = _execute("dedupe", docs, output, options, spark)
    return Deduplicated(manifest, **{name: table.to_rows() for name, table in computed.tables.items()})


def _keywords_of(command: str) -> list[str]:
    return [name for name in COMMAND_OPTIONS[command] if name not in ("master", "conf", "verbose")]


def _execute(
    kind: str, docs: Any, output: Location | None, options: dict[str, Any], spark: SparkSession | None
) -> Finished:
    source = _corpus(docs)
    spark = spark or (source.sparkSession if isinstance(source, DataFrame) else SparkSession.active())
    return execute(kind, source, None if output is None else os.fspath(output), options, spark)


def _corpus(value: Any) -> DataFrame | str:
    return os.fspath(value) if isinstance(value, str | os.PathLike) else spark_frame(value)
