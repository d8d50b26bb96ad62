"""Files dealt out to tasks that read them in Python."""

import heapq
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from tfidf_spark.dataflow.frames import Batches, map_tables, tasks_for, union_of
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.reading.fetching import FileWork, map_fetched
from tfidf_spark.reading.parts import Part, local_lines
from tfidf_spark.reading.sources import InputFile
from tfidf_spark.storage import LocalStorage, Storage

_FILE_COST, _LEAST_TASK_BYTES, _MOST_TASK_BYTES = 16 << 10, 4 << 20, 128 << 20


class _Range(NamedTuple):
    file: InputFile
    start: int | None  # This is None for the whole file.
    size: int


def map_files(
    spark: SparkSession,
    storage: Storage,
    files: list[InputFile],
    work: FileWork,
    schema: T.StructType,
    to_cut: Collection[InputFile] = (),
) -> DataFrame:
    """The rows that a function gives for these files. It gets those in `to_cut` in parts, and the others whole."""
    is_local, cores = isinstance(storage, LocalStorage), cores_of(spark)
    fetched = [] if is_local else [file for file in files if file.size]  # Spark would skip an empty file.
    own = (file for file in files if is_local or not file.size)
    shares = _shares([each for file in own for each in _ranges(file, file in to_cut, cores)], cores)

    def parts(batches: Batches) -> Iterator[Part]:
        for number in (number for batch in batches for number in batch["id"].to_pylist()):
            for file, start, size in shares[number]:
                if start is None:
                    yield Part(file, None if is_local else [])
                else:
                    yield Part(file, local_lines(file, start, start + size), start)

    frames = [map_tables(spark.range(0, len(shares), 1, len(shares)), lambda batches: work(parts(batches)), schema)]
    return union_of([*frames, map_fetched(spark, fetched, work, schema, to_cut)] if fetched else frames)


def _tasks(size: int, cores: int) -> int:
    """How many tasks read so many bytes. If they take several rounds, no core is idle in the last."""
    count = tasks_for(size, _LEAST_TASK_BYTES, _MOST_TASK_BYTES, cores)
    return count + -count % cores if count > cores else count


def _ranges(file: InputFile, is_cut: bool, cores: int) -> list[_Range]:
    if not is_cut:
        return [_Range(file, None, file.size)]
    count = _tasks(file.size, cores)
    borders = (file.size * number // count for number in range(count + 1))
    return [_Range(file, start, end - start) for start, end in pairwise(borders)]


def _shares(ranges: list[_Range], cores: int) -> list[list[_Range]]:
    """Deal ranges out to tasks: the largest first, each to the task with the least so far."""
    count = max(1, min(len(ranges), _tasks(sum(each.size + _FILE_COST for each in ranges), cores)))
    shares: list[list[_Range]] = [[] for _ in range(count)]
    loads = [(0, number) for number in range(count)]
    for each in sorted(ranges, key=lambda each: -each.size):
        load, number = loads[0]
        shares[number].append(each)
        heapq.heapreplace(loads, (load + each.size + _FILE_COST, number))
    return shares
