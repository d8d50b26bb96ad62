"""CSV, JSON and plain text as a DataFrame, parsed on the executors."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_schema

from tfidf_spark.columns import SQL_WORDS, simplified
from tfidf_spark.errors import InputError, listed
from tfidf_spark.reading.findings import Findings, require_columns
from tfidf_spark.reading.parsing import is_plain_integer, parse_files, row_schema, type_of
from tfidf_spark.reading.read_options import request_for
from tfidf_spark.reading.records import Request
from tfidf_spark.reading.sources import InputFile, Source
from tfidf_spark.settings import Settings
from tfidf_spark.stages.frames import Batches, column, cores_of, escape_glob, keep, map_tables, pieces, schema_of
from tfidf_spark.storage import LocalStorage, literal_path_options

PLACE = "tfidf-spark place"
"""The column that says which file and record a row came from."""

_FILE_COST, _TASK_BYTES = 16 << 10, 128 << 20
_MOST_REMOTE_BYTES = 2**31 - 1


@dataclass(frozen=True)
class Parsed:
    """Records with the columns that the settings name, and PLACE."""

    frame: DataFrame
    rejected: DataFrame
    findings: Findings
    has_id: bool


def parse_source(spark: SparkSession, source: Source, settings: Settings) -> Parsed:
    """Parse the files once, and keep the records. A column has a type other than text if all its values agree."""
    # An increment that only removes documents has no files, and so no format that could lack arrays.
    request = request_for("json" if settings.pretokenized and not source.files else source.format, settings)
    files = _pruned(spark, source.files, settings.where)
    rows = keep(_parsed(spark, source, files, request, settings.on_bad_row == "skip"))
    findings = Findings([set() for _ in request.columns])
    for row in rows.where(F.col("findings").isNotNull()).select("findings").collect():
        findings.add_json(row[0])
    require_columns(findings, request, settings)

    columns: dict[str, Column] = {}
    for number, (name, kinds) in enumerate(zip(request.columns, findings.kinds, strict=True)):
        if kinds or not findings.records:
            values = F.col(f"value{number}")
            if not (request.pretokenized and 0 < number <= request.texts):
                values = values.cast(type_of(kinds, keeps_digits=number <= request.texts))
            columns.setdefault(simplified(name), values.alias(name))
    records = rows.where(F.col("findings").isNull() & F.col("reason").isNull())
    rejected = rows.where(F.col("reason").isNotNull()).select(F.col("place").alias("where"), "reason")
    frame = records.select(*columns.values(), F.col("place").alias(PLACE))
    return Parsed(frame, rejected, findings, has_id=simplified(settings.id_column) in columns)


def with_dotted_names_quoted(condition: str, columns: list[str]) -> str:
    """Nested fields are read into flat columns whose names have dots, which SQL must see in backticks."""
    return SQL_WORDS.sub(lambda word: f"`{word[2]}`" if word[2] in columns and "." in word[2] else word[0], condition)


def _pruned(spark: SparkSession, files: list[InputFile], condition: str | None) -> list[InputFile]:
    """The files that a condition on partition folders alone lets through."""
    keys = list(dict.fromkeys(key for file in files for key in file.partition))
    if not condition or not keys:
        return files
    of_file = [tuple(map(file.partition.get, keys)) for file in files]
    partitions = list(set(of_file))
    frame = spark.createDataFrame(
        [(number, *values) for number, values in enumerate(partitions)],
        schema_of(**{PLACE: T.LongType()}, **dict.fromkeys(keys, T.StringType())),
    )
    for key, values in zip(keys, zip(*partitions, strict=True), strict=True):
        if all(map(is_plain_integer, filter(None, values))):
            frame = frame.withColumn(key, column(key).cast("long"))
    try:
        # A file outside the partition folders may have those columns itself.
        wanted = {partitions[row[0]] for row in frame.where(condition).collect()} | {
            each for each in partitions if None in each
        }
    except AnalysisException:  # It names other columns too, and is applied to the records.
        return files
    return [file for file, values in zip(files, of_file, strict=True) if values in wanted]


def _parsed(
    spark: SparkSession, source: Source, files: list[InputFile], request: Request, skips_bad: bool
) -> DataFrame:
    schema = from_arrow_schema(row_schema(request))
    is_local = isinstance(source.storage, LocalStorage)
    fetched = [] if is_local else [file for file in files if file.size]
    shares = _shares([file for file in files if is_local or not file.size], cores_of(spark))

    def parse_share(batches: Batches) -> Iterator[pa.Table]:
        mine = (file for batch in batches for number in batch["id"].to_pylist() for file in shares[number])
        return parse_files(((file, None if is_local else b"") for file in mine), request, skips_bad)

    parsed = map_tables(spark.range(0, len(shares), 1, len(shares)), parse_share, schema)
    return parsed.union(_parse_fetched(spark, source, fetched, request, skips_bad, schema)) if fetched else parsed


def _parse_fetched(
    spark: SparkSession, source: Source, files: list[InputFile], request: Request, skips_bad: bool, schema: T.StructType
) -> DataFrame:
    """Files on other file systems come through Spark, which has their credentials, each in one piece."""
    if refused := [
        file.name for file in files if file.size > _MOST_REMOTE_BYTES or file.name.rpartition("/")[2][0] in "_."
    ]:
        raise InputError(
            f"Spark cannot fetch {listed(refused, 5)}: a file must be under 2 GiB, "
            "and its name not start with _. Split or rename it."
        )
    by_path = {_without_authority(file.path): file for file in files}

    def parse_contents(batches: Batches) -> Iterator[pa.Table]:
        rows = (row for batch in batches for row in batch.to_pylist())
        return parse_files(
            ((by_path[_without_authority(row["path"])], row["content"]) for row in rows), request, skips_bad
        )

    return map_tables(file_contents(spark, [file.path for file in files]), parse_contents, schema)


def file_contents(spark: SparkSession, paths: list[str]) -> DataFrame:
    """The `path` and `content` of each of these files, once, whatever characters their names have."""
    # Told not to glob, Spark lists all the paths again for each that looks like a glob. So only a colon, at which
    # an escaped glob fails, is worth that; and a recursive lookup drops the repeats.
    reader = spark.read.format("binaryFile").option("recursiveFileLookup", "true")
    if not any(":" in _without_authority(path) for path in paths):
        return reader.load(list(map(escape_glob, paths))).select("path", "content")
    # A cached viewfs would not see the options for the file systems below it.
    options = literal_path_options(*paths) | {"fs.viewfs.impl.disable.cache": "true"}
    return reader.options(**options).load(paths).select("path", "content")


def _without_authority(path: str) -> str:
    return urlsplit(quote(path, safe=":/")).path


def _shares(files: list[InputFile], cores: int) -> list[list[InputFile]]:
    """Deal files out to tasks: the largest first, each to the task with the least so far."""
    total = sum(file.size + _FILE_COST for file in files)
    count = max(1, min(len(files), max(pieces(total, _TASK_BYTES), min(cores, pieces(total, 4 << 20)))))
    shares: list[list[InputFile]] = [[] for _ in range(count)]
    loads = [(0, number) for number in range(count)]
    for file in sorted(files, key=lambda file: -file.size):
        load, number = loads[0]
        shares[number].append(file)
        heapq.heapreplace(loads, (load + file.size + _FILE_COST, number))
    return shares
