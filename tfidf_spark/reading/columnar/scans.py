"""Parquet, ORC and Arrow files as a DataFrame of the columns that the run uses."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from tempfile import NamedTemporaryFile
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.columns import simplified
from tfidf_spark.dataflow.frames import arrow_schema, column, pieces
from tfidf_spark.reading.columnar.column_types import decoded, parts_of, stored, with_leaves
from tfidf_spark.reading.columnar.footers import FileGroup, damage_reported, groups_by_schema, open_arrow, open_orc
from tfidf_spark.reading.columnar.used_columns import Used, used_columns
from tfidf_spark.reading.file_tasks import map_files
from tfidf_spark.reading.partitions import files_meeting, partition_types
from tfidf_spark.reading.parts import Part
from tfidf_spark.reading.sources import InputFile, Source
from tfidf_spark.reading.spark_formats import spark_errors_reported
from tfidf_spark.reading.text_formats import PLACE
from tfidf_spark.settings import Settings
from tfidf_spark.stages.documents import column_names
from tfidf_spark.storage import load_paths

_BATCH_BYTES = 8 << 20


def read_columnar(spark: SparkSession, source: Source, settings: Settings) -> tuple[DataFrame, list[str]]:
    """The used columns and PLACE, and the names of all the columns that there are."""
    groups = file_groups(spark, source, settings)
    allows_missing = any((key.lower(), value.lower()) == ("mergeschema", "true") for key, value in settings.read_option)
    used = used_columns({group.files[0].name: group.schema for group in groups}, settings, allows_missing)

    # Files that differ only in what is not read share a scan.
    scans: dict[str, tuple[FileGroup, Used]] = {}
    for group, own in zip(groups, used, strict=True):
        key = repr((own, group.opens_in_spark, list(group.files[0].partition), _by_position(group) and group.schema))
        scans.setdefault(key, (replace(group, files=[]), own))[0].files.extend(group.files)
    frames = (_scan(spark, source, group, own, dict(settings.read_option)) for group, own in scans.values())
    frame = reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)
    return _without_null_types(frame), column_names(groups[0].schema)


def file_groups(spark: SparkSession, source: Source, settings: Settings) -> list[FileGroup]:
    """The files that `--where` may need, grouped by their columns, which include the KEY=VALUE folders."""
    files, types = files_meeting(spark, source.files, settings.where), partition_types(source.files)
    groups = []
    for group in groups_by_schema(spark, replace(source, files=files or source.files[:1])):
        by_keys = defaultdict(list)
        for file in group.files:
            by_keys[tuple(file.partition)].append(file)
        for keys, alike in by_keys.items():
            # As in Spark, a folder's value hides the file's own column of that name.
            own = [field for field in group.schema if simplified(field.name) not in map(simplified, keys)]
            schema = T.StructType([*own, *(T.StructField(key, types[key]) for key in keys)])
            groups.append(FileGroup(alike, schema, group.opens_in_spark))
    return groups


def _by_position(group: FileGroup) -> bool:
    """Spark matches an ORC file's columns by position if Hive has named them `_col0`, `_col1` and so on."""
    return group.schema.names[:1] == ["_col0"]


def _scan(spark: SparkSession, source: Source, group: FileGroup, used: Used, options: dict[str, str]) -> DataFrame:
    keys = list(group.files[0].partition)
    uses_keys = not set(keys).isdisjoint(used.schema.names)
    # Spark finds the keys only if there is no other folder on the way.
    is_regular = not uses_keys or all(re.fullmatch("([^/=]+=[^/]+/)*[^/]+", file.name) for file in group.files)
    if group.opens_in_spark and is_regular:
        paths = [source.storage.uri(file.path) for file in group.files]
        root = {"basePath": source.storage.uri(source.base or "/")} if uses_keys else {}
        schema = stored(group.schema if source.format == "orc" and _by_position(group) else used.schema)
        with spark_errors_reported(source, options):
            reader = spark.read.format(source.format).options(**(root | options)).schema(schema)
            frame = load_paths(
                reader, paths, *map(column, used.schema.names), F.col("_metadata.file_path").alias(PLACE)
            )
    else:
        frame = _scan_with_arrow(spark, source, group.files, stored(used.schema), keys)
    columns = (decoded(column(field.name), field.dataType) for field in used.schema)
    return frame.select(*(values.alias(name) for values, name in zip(columns, used.names, strict=True)), column(PLACE))


def _scan_with_arrow(
    spark: SparkSession, source: Source, files: list[InputFile], schema: T.StructType, keys: list[str]
) -> DataFrame:
    own = T.StructType([field for field in schema if field.name not in keys])
    added = T.StructType([T.StructField(name, T.StringType()) for name in (*keys, PLACE)])
    wanted, format = arrow_schema(own), source.format

    def read(parts: Iterable[Part]) -> Iterator[pa.Table]:
        for part in parts:
            values = [*part.file.partition.values(), part.file.name]
            with _on_disk(part) as path, damage_reported(part.file, format), pa.memory_map(path) as stream:
                for batch in _in_small_batches(_batches(stream, format, wanted.names)):
                    # Only an unsafe cast may cut a timestamp's nanoseconds. No number is narrowed.
                    columns = [batch[field.name].cast(field.type, safe=False) for field in wanted]
                    columns += [pa.repeat(pa.scalar(value, pa.string()), len(batch)) for value in values]
                    yield pa.table(columns, [*wanted.names, *added.names])

    frame = map_files(spark, source.storage, files, read, T.StructType([*own, *added]))
    typed = {key: column(key).cast(schema[key].dataType) for key in keys if key in schema.names}
    return frame.withColumns(typed) if typed else frame  # Spark Connect refuses an empty mapping.


@contextmanager
def _on_disk(part: Part) -> Iterator[str]:
    """A local path for a file. These formats are read from their end, so one that is fetched must be stored first."""
    if part.chunks is None:
        yield part.file.path
        return
    with NamedTemporaryFile() as copy:
        copy.writelines(part.chunks)
        copy.flush()
        yield copy.name


def _batches(stream: Any, format: str, names: list[str]) -> Iterator[pa.RecordBatch]:
    if format == "parquet":
        yield from pq.ParquetFile(stream).iter_batches(1024, columns=names, use_threads=False)
    elif format == "orc":
        file = open_orc(stream)
        yield from (file.read_stripe(number, names) for number in range(file.nstripes))
    else:
        fields = [number for number, name in enumerate(open_arrow(stream).schema.names) if name in names]
        stream.seek(0)
        reader = open_arrow(stream, pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False))
        is_file = isinstance(reader, pa.ipc.RecordBatchFileReader)
        yield from map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader


def _in_small_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Some writers put a whole table in one batch. A slice is copied so that its offsets fit 32 bits."""
    for batch in filter(len, batches):
        rows = pieces(len(batch), pieces(batch.get_total_buffer_size(), _BATCH_BYTES))
        yield from (pa.concat_batches([batch.slice(start, rows)]) for start in range(0, len(batch), rows))


def _without_null_types(frame: DataFrame) -> DataFrame:
    """A column that has only nulls in every file has no type, and Parquet needs one."""
    untyped = {path[0] for path, kind in parts_of(frame.schema) if kind == T.NullType()}
    for name in untyped:
        kind = with_leaves(frame.schema[name].dataType, lambda leaf: T.StringType() if leaf == T.NullType() else leaf)
        frame = frame.withColumn(name, column(name).cast(kind))
    return frame
