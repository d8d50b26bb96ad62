"""From a path or URI to its file system, and to Spark's reader."""

import os
import re
from collections.abc import Iterable
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

from py4j.protocol import Py4JJavaError

from tfidf_spark.errors import InputError
from tfidf_spark.storage.arrow import locate_with_arrow
from tfidf_spark.storage.base import Storage, without_secrets
from tfidf_spark.storage.hadoop import ROOT, HadoopStorage, with_root_slash
from tfidf_spark.storage.local import LocalStorage

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession

_GLOB_SYNTAX = re.compile(r"[\\*?\[\]{}]")
_SCHEME = re.compile("[a-zA-Z][a-zA-Z0-9+.-]+:/")


def is_remote(location: str) -> bool:
    """Whether a location is a URI of anything but the local disk."""
    return bool(_SCHEME.match(location)) and not location.startswith("file:")


def locate(location: str | os.PathLike[str], spark: "SparkSession | None" = None) -> tuple[Storage, str]:
    """The file system of a path or URI, and the absolute path. With no scheme, Spark's default applies."""
    location = os.fspath(location)
    if spark is None or "connect" in type(spark).__module__:
        return locate_with_arrow(location) if is_remote(location) else _on_disk(location)
    # PySpark has no public way to list, move or open files with the session's credentials.
    classic: Any = spark
    return locate_in_jvm(location, classic._jvm, classic._jsparkSession.sessionState().newHadoopConf())


def locate_in_jvm(location: str, jvm: Any, hadoop_conf: Any) -> tuple[Storage, str]:
    """As `locate`, for a driver that has no session."""
    hadoop_path = jvm.org.apache.hadoop.fs.Path
    try:
        system = hadoop_path(location if _SCHEME.match(location) else ".").getFileSystem(hadoop_conf)
    except Py4JJavaError as error:
        cause = without_secrets(str(error.java_exception.getMessage()))
        raise InputError(f"Spark cannot open {without_secrets(location)} ({cause}). Add its connector.") from None
    if system.getUri().getScheme() == "file":
        return _on_disk(location)
    qualified = system.makeQualified(hadoop_path(with_root_slash(location))).toString()
    return HadoopStorage(system, jvm), qualified.rstrip("/")


def _on_disk(location: str) -> tuple[Storage, str]:
    # A link keeps its own name, which may be all that tells its format.
    path = Path(re.sub("^file:(//(localhost)?)?", "", location)).expanduser()
    return LocalStorage(), str(path.parent.resolve() / path.name if path.name != ".." else path.resolve())


def _colon_options(paths: Iterable[str]) -> dict[str, str]:
    """Hadoop cannot name the checksum file of a local file that has a colon in its name."""
    unchecked = {"fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem", "fs.file.impl.disable.cache": "true"}
    unchecked["fs.viewfs.impl.disable.cache"] = "true"  # A cached ViewFS would keep its checking file system.
    return unchecked if any(":" in path.rpartition("/")[2] for path in paths) else {}


def load_paths(reader: "DataFrameReader", paths: list[str], *columns: "Column | str") -> "DataFrame":
    """These columns, or else all, of exactly these files or folders, whatever characters their URIs have."""
    reader = reader.options(**_colon_options(paths))
    # Spark takes a path with a bracket or star for a glob, even when it is escaped, and a glob fails at a colon.
    alone = {path for path in paths if _GLOB_SYNTAX.search(path) and ":" in ROOT.sub("", path, count=1)}
    escaped = [_GLOB_SYNTAX.sub(r"\\\g<0>", path) for path in paths if path not in alone]
    frames = [reader.load(escaped)] if escaped else []
    # Only this private option turns globs off. Spark then reads all paths again for each that looks like a glob.
    frames += [reader.option("__globPaths__", "false").load(path) for path in sorted(alone)]
    return reduce(lambda left, right: left.unionByName(right), (frame.select(*columns or "*") for frame in frames))
