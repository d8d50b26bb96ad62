"""An input with all its columns, for a command that writes its rows out again."""

from dataclasses import replace

from pyspark.sql import DataFrame, SparkSession

from tfidf_spark.columns import find_name, simplified
from tfidf_spark.dataflow.frames import column
from tfidf_spark.dataflow.session import materialize
from tfidf_spark.errors import InputError
from tfidf_spark.reading.columnar import file_groups, read_columnar
from tfidf_spark.reading.corpus import Corpus, corpus_of, read_corpus
from tfidf_spark.reading.file_names import COLUMNAR
from tfidf_spark.reading.json_records import MOST_NAMES
from tfidf_spark.reading.read_options import request_for
from tfidf_spark.reading.sources import Source
from tfidf_spark.reading.text_formats import parse_source
from tfidf_spark.settings import Settings
from tfidf_spark.stages.documents import find_column


def read_whole_rows(spark: SparkSession, source: Source | DataFrame, settings: Settings) -> Corpus:
    """A corpus whose `rows` have all the input's columns, and then the documents' id."""
    if isinstance(source, Source) and source.files:
        names = all_columns(spark, source, settings)
        if source.format in COLUMNAR:
            read_columnar(spark, source, settings)  # This checks that each file has the columns that the options name.
        options = (*settings.read_option, ("mergeSchema", "true"))  # Some files may lack the others.
        corpus = read_corpus(spark, source, settings, replace(settings, keep_column=tuple(names), read_option=options))
        names = [settings.id_column] * corpus.has_generated_ids + names
    else:  # The rows are read twice, and only files are sure to give the same ones.
        frame = source if isinstance(source, DataFrame) else read_corpus(spark, source, settings).rows
        corpus, names = corpus_of(materialize(frame), settings), frame.columns
    own = [column(name).alias(wanted) for wanted in names if (name := find_name(wanted, corpus.rows.columns))]
    ids = find_column(corpus.rows, settings.id_column, "--id-column")[1]
    return replace(corpus, rows=corpus.rows.select(*own, ids.alias("tfidf-spark id")))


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
