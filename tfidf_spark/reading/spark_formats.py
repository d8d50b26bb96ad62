"""Parquet, ORC, catalog tables and other sources, which Spark reads itself."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.columns import find_name, missing_column
from tfidf_spark.errors import InputError
from tfidf_spark.reading.parsing import is_plain_integer
from tfidf_spark.reading.sources import Source
from tfidf_spark.settings import Settings
from tfidf_spark.stages.documents import text_of
from tfidf_spark.stages.frames import cores_of, escape_glob, pieces
from tfidf_spark.storage import without_secrets

_WORTH_SPREADING = 32 << 20


def read_with_spark(spark: SparkSession, source: Source, settings: Settings) -> DataFrame:
    """The source's rows."""
    options = dict(settings.read_option)
    try:
        if source.format == "table":
            return spark.read.options(**options).table(source.location)
        if source.files:
            return _read_files(spark, source, options)
        return (
            spark.read.options(**options)
            .format(source.format)
            .load(source.location if source.location != "-" else None)
        )
    except Exception as error:
        said = _blanked(str(getattr(error, "java_exception", error)), options.values()).strip().splitlines()[0]
        raise InputError(
            f"Spark cannot read {without_secrets(source.location)} as {source.format}: {said[:500]} "
            "Check the input and --format."
        ) from None


def _blanked(message: str, values: Iterable[str]) -> str:
    """Any option's value may be a secret. A short one goes only where it stands alone, or no word would be left."""
    for value in sorted(filter(None, values), key=len, reverse=True):
        pattern = re.escape(value) if len(value) > 5 else rf"(?<![^\W_]){re.escape(value)}(?![^\W_])"
        message = re.sub(pattern, "***", message)
    return without_secrets(message)


def _read_files(spark: SparkSession, source: Source, options: dict[str, str]) -> DataFrame:
    """Files are named one by one: given a folder, Spark skips subfolders that are not partitions."""
    paths = [escape_glob(source.storage.uri(file.path)) for file in source.files]
    partitions = [file.partition for file in source.files]
    if any(partitions):
        depths = {
            (tuple(partition), file.name.count("/")) for file, partition in zip(source.files, partitions, strict=True)
        }
        if any(depth != len(keys) for keys, depth in depths) or len(depths) > 1:
            raise ValueError("its files are not all under the same KEY=VALUE folders.")
        options = {"basePath": source.storage.uri(source.base), **options}
    reader = spark.read.format(source.format).options(**options)
    frame = reader.load(paths)
    # Spark would read the folder shop=007 as the number 7.
    as_text = [
        field.name
        for field in frame.schema
        if isinstance(field.dataType, T.NumericType)
        and not all(is_plain_integer(partition.get(field.name) or "0") for partition in partitions)
    ]
    fields = [T.StructField(field.name, T.StringType()) if field.name in as_text else field for field in frame.schema]
    return reader.schema(T.StructType(fields)).load(paths) if as_text else frame


def require_text_in_each_file(frame: DataFrame, source: Source, settings: Settings) -> None:
    """Spark takes its columns from one file, and reads nulls from any other that lacks them."""
    files = frame.groupBy(F.col("_metadata.file_path")).agg(F.count(text_of(frame, settings)).alias("texts"))
    reader = frame.sparkSession.read.format(source.format).options(**dict(settings.read_option))
    names = frame.columns
    text_columns = {find_name(name, names) or find_name(name.split(".")[0], names) for name in settings.text_column}
    for path in sorted(unquote(row["file_path"]) for row in files.where(F.col("texts") == 0).collect()):
        columns = reader.load(escape_glob(path)).columns
        # Another column in place of the text's is a sign that the text is there, under that name.
        if not text_columns <= set(columns) and not set(columns) <= set(names):
            raise missing_column(settings.text_column[0], "--text-column", columns, path)


def on_every_core(documents: DataFrame, source: Source) -> DataFrame:
    """Spark gives each row group to one task, so a few large files may leave most cores idle."""
    size, cores = sum(file.size for file in source.files), cores_of(documents.sparkSession)
    if len(source.files) >= cores or size < _WORTH_SPREADING:
        return documents
    tasks = documents.select(F.spark_partition_id()).distinct().count()
    return documents if tasks >= cores else documents.repartition(max(cores, pieces(size, 64 << 20)))
