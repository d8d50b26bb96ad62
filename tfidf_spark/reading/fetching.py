"""Files that are not on a local disk. Their bytes come through Spark, which has the credentials.

A small file comes in one piece, from `binaryFile`. A large one comes from the `text` source, which is the only one
that streams. Cut at the byte 0x0A alone and cast to binary, its "lines" are the file's own bytes, whatever those
encode. Two things are lost: a UTF-8 byte order mark at the start, and whether the file ends in 0x0A.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from urllib.parse import quote, unquote, urlsplit

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.dataflow.frames import Batches, map_tables, union_of
from tfidf_spark.errors import InputError, listed
from tfidf_spark.reading.parts import LARGE_BYTES, Part
from tfidf_spark.reading.sources import InputFile, is_hidden_from_spark
from tfidf_spark.storage import load_paths

FileWork = Callable[[Iterable[Part]], Iterable[pa.Table]]

_MARK_BYTES = 3
_PASSTHROUGH_ENDING = "io.compress.passthrough.extension"


def map_fetched(
    spark: SparkSession, files: list[InputFile], work: FileWork, schema: T.StructType, to_cut: Collection[InputFile]
) -> DataFrame:
    """The rows that a function gives for these files, none of which is empty."""
    if hidden := [file.name for file in files if is_hidden_from_spark(file.path.rpartition("/")[2])]:
        raise InputError(f"Spark cannot fetch {listed(hidden, 3)}, as the name starts with _. Rename it.")
    by_path = {_without_authority(quote(file.path, safe=":/")): file for file in files}

    def parts(batches: Batches) -> Iterator[Part]:
        for key, runs in groupby(_runs(batches), itemgetter(0)):
            start, _, uri = key.partition(" ")
            file, contents = by_path[_without_authority(uri)], map(itemgetter(1), runs)
            if file in to_cut:
                yield Part(file, (content + b"\n" for content in contents), int(start))
            else:
                yield Part(file, _whole(file, contents))

    return map_tables(union_of(_scans(spark, files, to_cut)), lambda batches: work(parts(batches)), schema)


def _scans(spark: SparkSession, files: list[InputFile], to_cut: Collection[InputFile]) -> Iterator[DataFrame]:
    """Frames of `content`, in the file's order, under a `key` that has a part's start and its file's URI."""
    small, cut, by_ending = [], [], defaultdict(list)
    for file in files:
        if file in to_cut:
            cut.append(file.path)
        elif file.size <= LARGE_BYTES:
            small.append(file.path)
        else:
            _, dot, ending = file.path.rpartition("/")[2].rpartition(".")
            by_ending[dot and dot + ending].append(file.path)

    uri, start = F.col("_metadata.file_path"), F.col("_metadata.file_block_start").alias("start")
    whole, content = F.concat(F.lit("0 "), uri).alias("key"), F.col("value").cast("binary").alias("content")

    def lines(**options: str) -> DataFrameReader:
        return spark.read.format("text").options(lineSep="\n", **options)

    if small:
        yield load_paths(spark.read.format("binaryFile"), small, whole, "content")
    if cut:
        yield load_paths(lines(), cut, F.concat_ws(" ", start, uri).alias("key"), content)
    for ending, paths in by_ending.items():
        if ending:
            yield load_paths(lines(**_as_they_are(ending)), paths, whole, content)
        else:  # Spark cuts a file with no ending wherever it likes, so the parts must be brought together again.
            rows = load_paths(lines(), paths, whole, content, start).withColumn("row", F.monotonically_increasing_id())
            yield rows.repartition(len(paths), "key").sortWithinPartitions("key", "start", "row").drop("start", "row")


def _as_they_are(ending: str) -> dict[str, str]:
    """Options under which Hadoop neither cuts nor decompresses the files with this ending."""
    return {
        "io.compression.codecs": "org.apache.hadoop.io.compress.PassthroughCodec",
        _PASSTHROUGH_ENDING: ending,
        # In the Hadoop client that Spark comes with, shading has renamed the option along with the `io` packages.
        f"org.apache.hadoop.shaded.{_PASSTHROUGH_ENDING}": ending,
    }


def _runs(batches: Batches) -> Iterator[tuple[str, bytes]]:
    """Each batch's keys, with their lines joined."""
    for batch in batches:
        runs, contents, start = pc.run_end_encode(batch["key"]), batch["content"].to_numpy(zero_copy_only=False), 0
        for key, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            yield key, b"\n".join(contents[start:end])
            start = end


def _whole(file: InputFile, contents: Iterator[bytes]) -> Iterator[bytes]:
    """A file's bytes. Its size tells whether they end in a line break."""
    missing = file.size
    for number, content in enumerate(contents):
        chunk = b"\n" + content if number else content
        missing -= len(chunk)
        yield chunk
    if missing in (1, 1 + _MARK_BYTES):
        yield b"\n"
    elif missing not in (0, _MARK_BYTES):
        raise InputError(f"{file.name} changed while it was read. Let its writer finish, and run the job again.")


def _without_authority(uri: str) -> str:
    return unquote(urlsplit(uri).path)
