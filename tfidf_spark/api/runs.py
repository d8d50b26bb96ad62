"""The whole pipeline in one call."""

import os
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from tfidf_spark.analysis import analyzer_for
from tfidf_spark.api.calls import python_call, spark_frame
from tfidf_spark.api.model import TfidfModel
from tfidf_spark.errors import InputError
from tfidf_spark.job.execute import execute
from tfidf_spark.output.manifest import Manifest
from tfidf_spark.settings import COMMAND_OPTIONS, require_known

_OPTIONS = [name for name in COMMAND_OPTIONS["run"] if name not in ("master", "conf", "verbose")]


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
    docs: DataFrame | str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    spark: SparkSession | None = None,
    **options: Any,
) -> Result:
    """Compute what `tfidf-spark run` does, in the caller's session. With an output, also publish it as that does.

    `docs`, `against` and `pairs` are each a DataFrame or any INPUT. Keywords are the command's options.

        result = run(docs, top_k=10, explain=3)
        result.pairs.show()
    """
    require_known(options, _OPTIONS)
    if options.get("report") and output is None:
        raise InputError("The report is a file of the output. Pass output=.")
    source = _corpus(docs)
    options |= {name: _corpus(options[name]) for name in ("against", "pairs") if options.get(name) is not None}
    spark = spark or (source.sparkSession if isinstance(source, DataFrame) else SparkSession.active())
    computed, manifest = execute("documents", source, None if output is None else os.fspath(output), options, spark)
    settings = manifest.stored_settings()
    model = TfidfModel(settings, analyzer_for(settings, manifest.model.stop_words), computed.vocabulary)
    return Result(model, manifest, **{name: table.to_rows() for name, table in computed.tables.items()})


def _corpus(value: Any) -> DataFrame | str:
    return os.fspath(value) if isinstance(value, str | os.PathLike) else spark_frame(value)
