"""The Python API. It uses the caller's session, and leaves its settings alone."""

from tfidf_spark.api.estimator import Tfidf
from tfidf_spark.api.model import TfidfModel
from tfidf_spark.api.neighbors import duplicate_clusters, similar_pairs
from tfidf_spark.api.runs import Result, run

__all__ = ["Result", "Tfidf", "TfidfModel", "duplicate_clusters", "run", "similar_pairs"]
