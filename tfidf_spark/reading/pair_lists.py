"""The input that `--pairs` names. Its ids are read as a document's id and its text would be."""

import re

from pyspark.sql import DataFrame, SparkSession

from tfidf_spark.errors import InputError
from tfidf_spark.messages import reworded
from tfidf_spark.reading.corpus import read_corpus
from tfidf_spark.reading.sources import Source, find_source
from tfidf_spark.settings import Settings
from tfidf_spark.stages.given_pairs import NEEDS_BOTH_ENDS, listed_pairs


def _about_pairs(message: str) -> str:
    """The options for columns and bad rows are INPUT's, so they are no remedy here."""
    message = re.sub(r"(?<=\. )[^.]*--(id|text)-column[^.]*\.$", NEEDS_BOTH_ENDS, message)
    return "--pairs: " + message.replace(", or set it aside with --on-bad-row skip", "")


@reworded(_about_pairs)
def find_pairs(spark: SparkSession, location: str) -> Source:
    """Look at the input without reading it."""
    return find_source(spark, location, Settings(), default_format="csv")


def read_pairs(spark: SparkSession, source: Source | DataFrame, encoding: str) -> DataFrame:
    """id and neighbor_id, as text."""
    if isinstance(source, DataFrame):
        return listed_pairs(source)
    with reworded(_about_pairs):
        corpus = read_corpus(spark, source, Settings(text_column=("neighbor_id",), encoding=encoding))
        if corpus.has_generated_ids:
            raise InputError(f"The input has no column 'id'. {NEEDS_BOTH_ENDS}")
        return listed_pairs(corpus.documents.toDF("id", "neighbor_id"))
