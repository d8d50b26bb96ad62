"""Catalog tables and other sources, which Spark reads by itself."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from tfidf_spark.dataflow.blocks import in_order_of_id
from tfidf_spark.dataflow.frames import pieces
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.errors import InputError
from tfidf_spark.reading.sources import Source, quoted_table
from tfidf_spark.settings import Settings
from tfidf_spark.storage import without_secrets

_TIME_TRAVEL = {"versionasof": "VERSION", "timestampasof": "TIMESTAMP"}
_WORTH_SPREADING = 32 << 20


def read_with_spark(spark: SparkSession, source: Source, settings: Settings) -> DataFrame:
    """The source's rows."""
    options = dict(settings.read_option)
    query = _time_travel_query(source, options) if spark.version.startswith("3.") else None
    with spark_errors_reported(source, options):
        if query:
            return spark.sql(query)
        reader = spark.read.options(**options)
        if source.format == "table":
            return reader.table(source.location)
        return reader.format(source.format).load(source.location if source.location != "-" else None)


def _time_travel_query(source: Source, options: dict[str, str]) -> str | None:
    """Spark 3.5 ignores these options for a catalog's table, and would read its present rows. Its SQL does not."""
    if source.format != "table" or not (asked := [key for key in options if key.lower() in _TIME_TRAVEL]):
        return None
    if len(options) > 1 or not re.fullmatch(r"[\w .:+/-]+", point := options[asked[0]]):
        raise InputError(
            f"On Spark 3.5, {asked[0]} must be a table's only read option, and a plain version or time. "
            "Drop the others, or give the table's path."
        )
    return f"SELECT * FROM {quoted_table(source.location)} {_TIME_TRAVEL[asked[0].lower()]} AS OF '{point}'"


@contextmanager
def spark_errors_reported(source: Source, options: dict[str, str]) -> Iterator[None]:
    """Raise Spark's refusal to load a source as an InputError, with no secret in it."""
    try:
        yield
    except Exception as error:
        said = _blanked(str(getattr(error, "java_exception", error)), options.values()).strip().splitlines()[0]
        remedy = (
            "Check --format, and add its connector with --conf spark.jars.packages=GROUP:ARTIFACT:VERSION."
            if "Failed to find" in said
            else "Check the input, --format and --read-option."
        )
        shown = without_secrets(source.location)
        raise InputError(f"Spark cannot read {shown} as {source.format}: {said[:500]} {remedy}") from None


def _blanked(message: str, values: Iterable[str]) -> str:
    """Any option's value may be a secret. A short one goes only where it stands alone, or no word would be left."""
    for value in sorted(filter(None, values), key=len, reverse=True):
        pattern = re.escape(value) if len(value) > 5 else rf"(?<![^\W_]){re.escape(value)}(?![^\W_])"
        message = re.sub(pattern, "***", message)
    return without_secrets(message)


def on_every_core(documents: DataFrame, source: Source) -> DataFrame:
    """Spark gives each row group to one task, so a few large files may leave most cores idle."""
    size, cores = sum(file.size for file in source.files), cores_of(documents.sparkSession)
    if len(source.files) >= cores or size < _WORTH_SPREADING:
        return documents
    tasks = documents.select(F.spark_partition_id()).distinct().count()
    return documents if tasks >= cores else in_order_of_id(documents.repartition(max(cores, pieces(size, 64 << 20))))
