"""The names of all of an input's columns, for a command that writes its rows out again."""

from pyspark.sql import SparkSession

from tfidf_spark.columns import simplified
from tfidf_spark.errors import InputError
from tfidf_spark.reading.columnar import file_groups
from tfidf_spark.reading.file_names import COLUMNAR
from tfidf_spark.reading.json_records import MOST_NAMES
from tfidf_spark.reading.read_options import request_for
from tfidf_spark.reading.sources import Source
from tfidf_spark.reading.text_formats import parse_source
from tfidf_spark.settings import Settings


def all_columns(spark: SparkSession, source: Source, settings: Settings) -> list[str]:
    """The named top-level columns of any of the files, in their order. Files of a text format are parsed for them."""
    if source.format in COLUMNAR:
        names = [name for group in file_groups(spark, source, settings) for name in group.schema.names]
    else:
        names = parse_source(spark, source, settings).findings.names
    if source.format == "json":
        if len(names) >= MOST_NAMES:
            raise InputError(f"The input has {MOST_NAMES:,} keys or more. Move those that are data into one object.")
        # The fields of an object are listed beside it if an option names one of them.
        named = {simplified(path.partition(".")[0]) for path in request_for("json", settings).columns if "." in path}
        objects = named & set(map(simplified, names))
        names = [name for name in names if "." not in name or simplified(name.partition(".")[0]) not in objects]
    spellings: dict[str, str] = {}
    for name in filter(simplified, names):
        spellings.setdefault(simplified(name), name)
    return list(spellings.values())
