"""CSV, JSON and plain text as a DataFrame, parsed on the executors."""

import heapq
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlsplit

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.columns import missing_column, simplified
from tfidf_spark.errors import InputError, listed
from tfidf_spark.reading.parsing import Findings, is_plain_integer, parse_files, row_names
from tfidf_spark.reading.records import Request
from tfidf_spark.reading.sources import InputFile, Source
from tfidf_spark.settings import Settings
from tfidf_spark.stages.frames import Batches, column, cores_of, escape_glob, keep, map_tables, pieces, schema_of
from tfidf_spark.storage import LocalStorage

PLACE = "tfidf-spark place"
"""The column that says which file and record a row came from."""

_SQL_WORDS = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`((?:[^`]|``)+)`|([^\W\d]\w*(?:\.\w+)*)""")
_DIALECT = {"sep": "delimiter", "delimiter": "delimiter", "quote": "quote", "escape": "escape"}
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
    others = [*settings.carried, *_names_in(settings.where or "")]
    request = _request(source, settings, (settings.id_column, *settings.text_column, *others))
    files = _pruned(spark, source.files, settings.where)
    rows = keep(_parsed(spark, source, files, request, settings.on_bad_row == "skip"))
    findings = Findings([set() for _ in request.columns])
    for row in rows.where(F.col("findings").isNotNull()).select("findings").collect():
        findings.add_json(row[0])
    # Writers leave out a null field, so a file may have no text. But one with keys of its own has named it otherwise.
    usual = set(map(simplified, [*findings.names, *request.columns]))
    for name, keys in sorted(findings.textless.items()):
        if not usual.issuperset(map(simplified, keys)):
            raise missing_column(settings.text_column[0], "--text-column", keys, name)

    columns: dict[str, Column] = {}
    for number, (name, kinds) in enumerate(zip(request.columns, findings.kinds, strict=True)):
        option = "--text-column" if 0 < number <= request.texts else "--keep-column or --within"
        is_required = 0 < number <= request.texts + len(settings.carried)
        if is_required and findings.records and not kinds:
            raise missing_column(name, option, findings.names)
        if kinds or is_required or not findings.records:
            typed = F.col(f"value{number}").cast(_type_of(kinds, keeps_digits=number <= request.texts))
            columns.setdefault(simplified(name), typed.alias(name))
    records = rows.where(F.col("findings").isNull() & F.col("reason").isNull())
    rejected = rows.where(F.col("reason").isNotNull()).select(F.col("place").alias("where"), "reason")
    frame = records.select(*columns.values(), F.col("place").alias(PLACE))
    return Parsed(frame, rejected, findings, has_id=simplified(settings.id_column) in columns)


def _type_of(kinds: set[str], keeps_digits: bool) -> str:
    kinds = kinds - {"void"}
    if kinds in ({"long"}, {"boolean"}):
        return next(iter(kinds))
    return "double" if "double" in kinds and kinds <= {"long", "double"} and not keeps_digits else "string"


def _names_in(condition: str) -> list[str]:
    """Every word of an SQL condition that might be a column. Those that no file has are dropped later."""
    return list(
        dict.fromkeys(
            name for quoted, bare in _SQL_WORDS.findall(condition) if (name := quoted.replace("``", "`") or bare)
        )
    )


def with_dotted_names_quoted(condition: str, columns: list[str]) -> str:
    """Nested fields are read into flat columns whose names have dots, which SQL must see in backticks."""
    return _SQL_WORDS.sub(lambda word: f"`{word[2]}`" if word[2] in columns and "." in word[2] else word[0], condition)


def _request(source: Source, settings: Settings, columns: tuple[str, ...]) -> Request:
    dialect: dict[str, Any] = {}
    for key, value in settings.read_option:
        character = "\t" if value in ("\\t", "tab") else value
        if source.format not in ("csv", "tsv") or key.lower() not in _DIALECT or len(character) > 1:
            raise InputError(
                f"--read-option {key} does not fit this input. CSV takes sep, quote and escape, one character each; "
                "JSON and text take none."
            )
        dialect[_DIALECT[key.lower()]] = character or None
    if dialect.get("escape") == dialect.get("quote", '"'):  # Spark's way to ask for doubled quotes, our default.
        dialect["escape"] = None
    return Request(columns, len(settings.text_column), source.format, settings.encoding, **dialect)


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
    schema = schema_of(**dict.fromkeys(row_names(request), T.StringType()))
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
    by_path = {urlsplit(quote(file.path, safe=":/")).path: file for file in files}
    contents = (
        spark.read.format("binaryFile").load([escape_glob(file.path) for file in files]).select("path", "content")
    )

    def parse_contents(batches: Batches) -> Iterator[pa.Table]:
        rows = (row for batch in batches for row in batch.to_pylist())
        return parse_files(
            ((by_path[urlsplit(quote(row["path"], safe=":/")).path], row["content"]) for row in rows),
            request,
            skips_bad,
        )

    return map_tables(contents, parse_contents, schema)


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
