"""KEY=VALUE folders as typed columns."""

import re
from collections import defaultdict
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.columns import find_name, names_in, simplified
from tfidf_spark.reading.records import ABSENT
from tfidf_spark.reading.sources import InputFile

_INTEGER = re.compile("0|-?[1-9][0-9]{0,17}")  # These read back the same from 64 bits: `7` does, `007` does not.
_DATE = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
_PARTITION_TYPES = {_DATE: T.DateType(), _DATE + r" ([01]\d|2[0-3])(:[0-5]\d){2}(\.\d{1,6})?": T.TimestampType()}
_BY_CHANCE = re.compile(r"(?i)\b(rand\w*|uniform|uuid|shuffle|monotonically_increasing_id|input_file\w+)\s*\(")


def partition_types(files: list[InputFile]) -> dict[str, T.DataType]:
    """A type for each key of the KEY=VALUE folders. Spark would read `shop=007` as 7, and differ by version."""
    values = defaultdict(set)
    for file in files:
        for key, value in file.partition.items():
            values[key].add(value)
    return {key: _type_of(set(filter(None, found))) for key, found in values.items()}


def _type_of(values: set[str]) -> T.DataType:
    if values and all(map(_INTEGER.fullmatch, values)):
        return T.IntegerType() if all(abs(int(value)) < 2**31 for value in values) else T.LongType()
    fitting = (kind for form, kind in _PARTITION_TYPES.items() if all(re.fullmatch(form, value) for value in values))
    return next(fitting, T.StringType()) if values else T.StringType()


def partition_value(file: InputFile, wanted: str) -> Any:
    """A folder's value as a record of a text format would have it, or ABSENT."""
    if (key := find_name(wanted, file.partition)) is None:
        return ABSENT
    value = file.partition[key]
    return int(value) if value and _INTEGER.fullmatch(value) else value


def files_meeting(spark: SparkSession, files: list[InputFile], condition: str | None) -> list[InputFile]:
    """The files that a condition on the folders alone lets through. Any other condition lets all through."""
    named, types = set(map(simplified, names_in(condition or ""))), partition_types(files)
    keys = [key for key in types if simplified(key) in named]
    if not condition or not keys or _BY_CHANCE.search(condition):
        return files
    # A file outside such folders may have those columns itself.
    folders = (file.partition for file in files)
    of_file = [tuple(map(own.get, keys)) if set(keys) <= set(own) else None for own in folders]
    partitions = list(filter(None, set(of_file)))
    frame = spark.createDataFrame(list(enumerate(partitions)), "`partition number` long, `as text` array<string>")
    values = (F.col("as text")[place].cast(types[key]).alias(key) for place, key in enumerate(keys))
    try:
        numbers = frame.select("partition number", *values).where(condition).select("partition number").collect()
    except AnalysisException:  # It names other columns too.
        return files
    wanted = {None, *(partitions[row[0]] for row in numbers)}
    return [file for file, partition in zip(files, of_file, strict=True) if partition in wanted]
