"""Files by URI: the local disk directly, and anything else through its own Hadoop file system."""

from tfidf_spark.storage.base import WILDCARD, Entry, Storage, without_secrets
from tfidf_spark.storage.local import LocalStorage, read_utf8
from tfidf_spark.storage.paths import load_paths, locate, locate_in_jvm

__all__ = [
    "WILDCARD",
    "Entry",
    "LocalStorage",
    "Storage",
    "load_paths",
    "locate",
    "locate_in_jvm",
    "read_utf8",
    "without_secrets",
]
