"""What all calls from Python have in common."""

from typing import Any

from pyspark.sql import DataFrame

from tfidf_spark.errors import InputError
from tfidf_spark.messages import in_python, reworded

python_call = reworded(in_python)
"""Decorates a function whose errors should spell options as keywords."""


def spark_frame(value: Any) -> DataFrame:
    """The value itself, if it is a Spark DataFrame."""
    if isinstance(value, DataFrame):
        return value
    kind = f"{type(value).__module__.split('.')[0]} {type(value).__name__}"
    remedy = "its `.to_spark()`" if hasattr(value, "to_spark") else "`spark.createDataFrame(...)` of it"
    raise InputError(f"This needs a Spark DataFrame, not a {kind}. Pass {remedy}.")
