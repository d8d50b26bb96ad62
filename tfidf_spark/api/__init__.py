"""The Python API. It uses the caller's session, and leaves its settings alone."""

from tfidf_spark.api.estimator import Tfidf
from tfidf_spark.api.model import TfidfModel
from tfidf_spark.api.neighbors import duplicate_clusters, similar_pairs
from tfidf_spark.api.runs import Deduplicated, Result, dedupe, run

__all__ = ["Deduplicated", "Result", "Tfidf", "TfidfModel", "dedupe", "duplicate_clusters", "run", "similar_pairs"]
