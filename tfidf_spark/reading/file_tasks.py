"""Files dealt out to tasks that read them in Python."""

import heapq
from collections.abc import Callable, Iterable
from urllib.parse import quote, urlsplit

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from tfidf_spark.dataflow.frames import Batches, map_tables, pieces, union_of
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.errors import InputError, listed
from tfidf_spark.reading.sources import InputFile, is_hidden_from_spark
from tfidf_spark.storage import LocalStorage, Storage, load_paths

Opened = Iterable[tuple[InputFile, bytes | None]]
"""Files, each with its content, or with None if it is on the task's own disk."""
FileWork = Callable[[Opened], Iterable[pa.Table]]

_FILE_COST, _TASK_BYTES = 16 << 10, 128 << 20
_MOST_REMOTE_BYTES = 2**31 - 1


def map_files(
    spark: SparkSession, storage: Storage, files: list[InputFile], work: FileWork, schema: T.StructType
) -> DataFrame:
    """The rows that a function gives for these files."""
    is_local = isinstance(storage, LocalStorage)
    fetched = [] if is_local else [file for file in files if file.size]  # Spark would skip an empty file.
    shares = _shares([file for file in files if is_local or not file.size], cores_of(spark))

    def on_shares(batches: Batches) -> Iterable[pa.Table]:
        numbers = [number for batch in batches for number in batch["id"].to_pylist()]
        return work((file, None if is_local else b"") for number in numbers for file in shares[number])

    frames = [map_tables(spark.range(0, len(shares), 1, len(shares)), on_shares, schema)]
    return union_of([*frames, _map_fetched(spark, fetched, work, schema)] if fetched else frames)


def _map_fetched(spark: SparkSession, files: list[InputFile], work: FileWork, schema: T.StructType) -> DataFrame:
    """Files on other file systems come through Spark, which has their credentials, each in one piece."""
    for file in files:
        if file.size > _MOST_REMOTE_BYTES or is_hidden_from_spark(file.path.rpartition("/")[2]):
            raise InputError(
                f"Spark cannot fetch {listed([file.name])}: a file must be under 2 GiB, "
                "and its name not start with _. Split or rename it."
            )
    paths = [file.path for file in files]
    by_path = dict(zip(map(_without_authority, paths), files, strict=True))

    def on_contents(batches: Batches) -> Iterable[pa.Table]:
        rows = (row for batch in batches for row in batch.to_pylist())
        return work((by_path[_without_authority(row["path"])], row["content"]) for row in rows)

    contents = load_paths(spark.read.format("binaryFile"), paths, "path", "content")
    return map_tables(contents, on_contents, schema)


def _without_authority(path: str) -> str:
    return urlsplit(quote(path, safe=":/")).path


def _shares(files: list[InputFile], cores: int) -> list[list[InputFile]]:
    """Deal files out to tasks: the largest first, each to the task with the least so far."""
    total = sum(file.size + _FILE_COST for file in files)
    count = max(1, min(len(files), max(pieces(total, _TASK_BYTES), min(cores, pieces(total, 4 << 20)))))
    shares: list[list[InputFile]] = [[] for _ in range(count)]
    loads = [(0, number) for number in range(count)]
    for file in sorted(files, key=lambda file: -file.size):
        load, number = loads[0]
        shares[number].append(file)
        heapq.heapreplace(loads, (load + file.size + _FILE_COST, number))
    return shares
