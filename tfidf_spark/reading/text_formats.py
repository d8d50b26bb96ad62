"""CSV, JSON and plain text as a DataFrame, parsed on the executors."""

import pickle
from dataclasses import dataclass
from functools import partial

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from tfidf_spark.columns import SQL_WORDS, simplified
from tfidf_spark.dataflow.frames import tasks_for
from tfidf_spark.dataflow.session import cores_of, materialize
from tfidf_spark.reading.cutting import files_to_cut, renumbered
from tfidf_spark.reading.file_tasks import map_files
from tfidf_spark.reading.findings import Findings, require_columns
from tfidf_spark.reading.parsing import parse_files, row_schema, type_of
from tfidf_spark.reading.partitions import files_meeting
from tfidf_spark.reading.parts import LARGE_BYTES
from tfidf_spark.reading.read_options import request_for
from tfidf_spark.reading.sources import Source
from tfidf_spark.settings import Settings

PLACE = "tfidf-spark place"
"""The column that says which file and record a row came from."""

_LEAST_TASK_BYTES, _MOST_TASK_BYTES = 4 << 20, 64 << 20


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
    files = files_meeting(spark, source.files, settings.where)
    parse = partial(parse_files, request=request, skips_bad=settings.on_bad_row == "skip")
    cores = cores_of(spark)
    to_cut = files_to_cut(source.storage, files, request, cores)
    rows = materialize(map_files(spark, source.storage, files, parse, from_arrow_schema(row_schema(request)), to_cut))
    of_tasks = [pickle.loads(row[0]) for row in rows.where(F.col("findings").isNotNull()).select("findings").collect()]
    findings = Findings([set() for _ in request.columns])
    for each in of_tasks:
        findings.add(each)
    rows = renumbered(rows, findings.join_parts())
    require_columns(findings, request, settings)

    columns: dict[str, Column] = {}
    for number, (name, kinds) in enumerate(zip(request.columns, findings.kinds, strict=True)):
        if kinds or not findings.records:
            values = F.col(f"value{number}")
            if not (request.pretokenized and 0 < number <= request.texts):
                values = values.cast(type_of(kinds, keeps_digits=number <= request.texts))
            columns.setdefault(simplified(name), values.alias(name))
    records = rows.where(F.col("findings").isNull() & F.col("reason").isNull())
    if max(each.size for each in of_tasks) > max(LARGE_BYTES, 1.5 * findings.size / cores):
        # One task had far more than its share. The sort gives a second attempt the same order.
        tasks = tasks_for(findings.size, _LEAST_TASK_BYTES, _MOST_TASK_BYTES, cores)
        records = records.repartition(tasks, "place").sortWithinPartitions("place")
    rejected = rows.where(F.col("reason").isNotNull()).select(F.col("place").alias("where"), "reason")
    frame = records.select(*columns.values(), F.col("place").alias(PLACE))
    return Parsed(frame, rejected, findings, has_id=simplified(settings.id_column) in columns)


def with_dotted_names_quoted(condition: str, columns: list[str]) -> str:
    """Nested fields are read into flat columns whose names have dots, which SQL must see in backticks."""
    return SQL_WORDS.sub(lambda word: f"`{word[2]}`" if word[2] in columns and "." in word[2] else word[0], condition)
