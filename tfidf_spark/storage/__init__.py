"""Files by URI: the local disk directly, and anything else through Hadoop or, with no JVM, through Arrow."""

from tfidf_spark.storage.base import WILDCARD, Entry, Storage, without_secrets
from tfidf_spark.storage.local import LocalStorage, read_utf8
from tfidf_spark.storage.paths import is_remote, load_paths, locate, locate_in_jvm

__all__ = [
    "WILDCARD",
    "Entry",
    "LocalStorage",
    "Storage",
    "is_remote",
    "load_paths",
    "locate",
    "locate_in_jvm",
    "read_utf8",
    "without_secrets",
]
