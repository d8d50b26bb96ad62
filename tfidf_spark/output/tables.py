"""Write a finished table as Parquet, and read a stored one with Spark."""

import uuid
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, Blocks, Materialized, to_blocks
from tfidf_spark.dataflow.frames import Batches, arrow_schema, map_tables, tasks_for
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.dataflow.shuffle import tables_of
from tfidf_spark.errors import InputError
from tfidf_spark.kernels.arrays import rebatch
from tfidf_spark.output.stored import StoredRun
from tfidf_spark.stages.vocabulary import SCHEMA, Vocabulary
from tfidf_spark.storage import load_paths, locate

NOT_SHARED = "The executors and the driver do not see the same folder. Give OUTPUT as a URI, or on a shared mount."

_FILE_BYTES = (8 << 20, 192 << 20)  # These are the least that is worth a task, and the most, before compression.
_ROW_GROUP_BYTES = 32 << 20
_SPARK_SCHEMA = "org.apache.spark.sql.parquet.row.metadata"
_SPARK_OPTIONS = {
    # Floats seldom repeat, and trying a dictionary on them is a good part of the time to write them.
    f"parquet.enable.dictionary#{name}": "false"
    for name in ("values.list.element", "score", "weight")
} | {"mapreduce.fileoutputcommitter.marksuccessfuljobs": "false"}  # Only the whole output may be marked as finished.


def write_table(table: Materialized, uri: str) -> None:
    """Write a table into a new folder.

    Arrow encodes Parquet several times as fast as Spark, which handles each number by itself. But only Spark has
    the connectors and credentials of other file systems, so tasks write with Arrow just to a mounted one.
    """
    files = tasks_for(table.size, *_FILE_BYTES, cores_of(table.spark))
    blocks = Blocks(table.frame.coalesce(files), table.schema)
    if folder := _mounted(uri):
        _write_with_arrow(blocks, folder, is_empty=not table.rows)
    else:
        blocks.to_rows().write.options(**_SPARK_OPTIONS).parquet(uri)


def require_shared(spark: SparkSession, uri: str) -> None:
    """Find out now, and not after the search, if tasks cannot see a folder on the driver's disk."""
    if (folder := _mounted(uri)) is None:
        return

    def look(_: Batches) -> list[pa.Table]:
        _require_visible(folder)
        return []

    tasks = spark.range(0, cores := cores_of(spark), 1, cores)
    map_tables(tasks, look, tasks.schema).collect()


def _mounted(uri: str) -> Path | None:
    return Path(uri.removeprefix("file:")) if uri.startswith("file:") else None


def _require_visible(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(NOT_SHARED)


def _write_with_arrow(blocks: Blocks, folder: Path, is_empty: bool) -> None:
    # As in Spark's names, the random part keeps a reader from mixing the files of two runs.
    schema, name = blocks.schema, f"{uuid.uuid4()}.snappy.parquet"

    def write(stream: Iterator[Block]) -> list[Block]:
        partition = TaskContext.get().partitionId()  # type: ignore[union-attr]
        row_groups = rebatch(tables_of(stream), _ROW_GROUP_BYTES)
        _require_visible(folder)
        _write_file(row_groups, schema, folder / f"part-{partition:05}-{name}")
        return []

    folder.mkdir(parents=True, exist_ok=True)
    if is_empty:
        _write_file([arrow_schema(schema).empty_table()], schema, folder / f"part-00000-{name}")
    blocks.map(write).collect()
    for unfinished in folder.glob(".*"):
        unfinished.unlink(missing_ok=True)


def _write_file(row_groups: Iterable[pa.Table], schema: T.StructType, path: Path) -> None:
    """Attempts of one task may overlap, so each writes a hidden file of its own and renames it when it is whole."""
    tables = iter(row_groups)
    if (first := next(tables, None)) is None:
        return
    # Trying a dictionary on values that seldom repeat is a good part of the time to write them.
    varied = ("neighbor_id", "score") if "neighbor_id" in schema.names else ("id", "indices", "values", "index")
    repeating = [name for name in schema.names if name not in varied]
    hidden, stored = path.with_name(f".{path.name}.{uuid.uuid4().hex}"), arrow_schema(schema)
    with pq.ParquetWriter(
        hidden, stored, use_dictionary=repeating, write_statistics=["id", "score", "term"], store_schema=False
    ) as writer:
        writer.add_key_value_metadata({_SPARK_SCHEMA: schema.json()})
        for table in chain([first], tables):
            writer.write_table(table.select(schema.names).cast(stored))
    hidden.replace(path)


def open_run(spark: SparkSession | None, location: str) -> StoredRun:
    """The output or saved model that a later run builds on."""
    run = StoredRun.open(*locate(location, spark))
    if (kind := run.manifest.kind) in ("words", "dedupe"):
        raise InputError(f"An output of `{kind}` is not a model of documents. Name an output of `run`.")
    return run


def read_table(spark: SparkSession, run: StoredRun, name: str, schema: T.StructType | None = None) -> DataFrame:
    reader = spark.read.schema(schema) if schema else spark.read
    return load_paths(reader.format("parquet"), [run.files.uri(f"{run.path}/{name}")])


def read_vocabulary(spark: SparkSession, run: StoredRun) -> Vocabulary:
    """A stored model's vocabulary, read now."""
    facts, pruned = run.manifest.model, None
    if "pruned" in run.manifest.tables:
        pruned = to_blocks(read_table(spark, run, "pruned", T.StructType([SCHEMA["term"]]))).materialize()
    terms = to_blocks(read_table(spark, run, "vocabulary", SCHEMA)).materialize()
    return Vocabulary(terms, pruned, facts.documents, facts.mean_length, tuple(facts.fingerprints))
