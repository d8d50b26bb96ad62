"""Tf-idf vectors and exact top-k similar documents on Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tfidf_spark.errors import InputError

if TYPE_CHECKING:
    from tfidf_spark.api import Deduplicated, Result, Tfidf, TfidfModel, dedupe, duplicate_clusters, run, similar_pairs

__version__ = "0.2.0.dev0"
__all__ = [
    "Deduplicated",
    "InputError",
    "Result",
    "Tfidf",
    "TfidfModel",
    "dedupe",
    "duplicate_clusters",
    "run",
    "similar_pairs",
]


def __getattr__(name: str) -> Any:
    # Workers and `show` import this package too, and should not pay for pyspark.ml.
    if name in __all__:
        return getattr(import_module("tfidf_spark.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
