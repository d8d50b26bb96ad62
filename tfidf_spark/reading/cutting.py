"""Large files that have a record a line are cut into parts. Each is numbered from 1, and renumbered afterwards."""

import codecs
import re

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tfidf_spark.reading.decoding import decoded
from tfidf_spark.reading.findings import Offset
from tfidf_spark.reading.json_records import is_json_lines
from tfidf_spark.reading.parts import LARGE_BYTES
from tfidf_spark.reading.records import Request, has_ending
from tfidf_spark.reading.sources import InputFile
from tfidf_spark.storage import Storage

_CUTTABLE_ENCODING = re.compile(r"utf-8|ascii|iso8859-\d+|cp125\d")  # In these, the byte 0x0A always ends a line.
_START_CHARACTERS = 1 << 20


def files_to_cut(storage: Storage, files: list[InputFile], request: Request, cores: int) -> set[InputFile]:
    """Those that can be cut, among the few that are over half of a core's share."""
    has_lines = request.format == "lines" or (request.format == "json" and not (request.records or request.orient))
    if not has_lines or not _CUTTABLE_ENCODING.fullmatch(codecs.lookup(request.encoding).name):
        return set()
    least = max(LARGE_BYTES, sum(file.size for file in files) // (2 * cores))
    return {file for file in files if file.size > least and _has_plain_lines(storage, file, request)}


def _has_plain_lines(storage: Storage, file: InputFile, request: Request) -> bool:
    try:
        with storage.open(file.path) as raw, decoded(raw, file.name, request.encoding) as text:
            is_compressed, start = text.buffer is not raw, text.read(_START_CHARACTERS)
    except OSError:  # The task that reads it will say why.
        return False
    if is_compressed or "\n" not in start:
        return False
    return is_json_lines(start, file.name) if request.format == "json" else not has_ending(file.name, ".html", ".htm")


def renumbered(rows: DataFrame, offsets: list[Offset]) -> DataFrame:
    """Rows whose `place` ends in a number from the start of the file, where it was from the start of their `part`."""
    if not offsets:
        return rows
    before = rows.sparkSession.createDataFrame(offsets, "part string, lines long, records long")
    place, is_record = F.col("place"), F.col("reason").isNull()
    digits = F.when(is_record, F.substring_index(place, ":", -1)).otherwise(F.substring_index(place, " ", -1))
    number = digits.cast("long") + F.when(is_record, F.col("records")).otherwise(F.col("lines"))
    moved = F.concat(place.substr(F.lit(1), F.length(place) - F.length(digits)), number.cast("string"))
    # A broadcast join keeps the rows in their partitions and in their order.
    joined = rows.join(before.hint("broadcast"), "part", "left")
    return joined.withColumn("place", F.when(F.col("part").isNull(), place).otherwise(moved))
