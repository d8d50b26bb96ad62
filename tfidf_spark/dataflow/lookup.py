"""Join a table back to blocks, such as idf to the counts, without taking the blocks apart."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, Blocks, Materialized
from tfidf_spark.dataflow.frames import arrow_schema, pieces, tasks_for
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.dataflow.shuffle import hashed, in_buckets, map_buckets, shuffled, tables_of
from tfidf_spark.errors import InputChangedError
from tfidf_spark.kernels.arrays import as_array, concatenated, rebatch

KeysOf = Callable[[pa.Table], pa.Array | pa.ChunkedArray]
Combine = Callable[[Block, pa.Table], Block]

_BYTES_PER_TASK = (16 << 20, 256 << 20)  # These are the least that is worth a task, and the most.


def fits_broadcast(table: Materialized, task_memory: int) -> bool:
    """Whether every task can have a copy."""
    return table.size <= task_memory // 16


def join_back(
    blocks: Blocks,
    keys_of: KeysOf,
    table: Materialized,
    on: str,
    combine: Combine,
    schema: T.StructType,
    task_memory: int,
) -> Blocks:
    """What `combine` makes of each block and its *matches*: for each of its keys in turn, the table's row or nulls.

    The column `on` has no key twice. A small table is broadcast, and a large one is joined by a shuffle.
    """
    if not fits_broadcast(table, task_memory):
        return _join_by_shuffle(blocks.materialize(), keys_of, table, on, combine, schema, task_memory)
    rows = table.collect().combine_chunks()  # Spark broadcasts what a function refers to.
    return blocks.map(
        lambda stream: (combine(each, _matches(keys_of(each.table), rows, on)) for each in stream), schema
    )


def _matches(keys: pa.Array | pa.ChunkedArray, rows: pa.Table, on: str) -> pa.Table:
    # Arrow builds a hash table of the second argument in each call, so first narrow the rows down to these keys.
    found = rows.filter(pc.is_in(rows[on], as_array(keys))) if len(rows) > len(keys) else rows
    return found.take(pc.index_in(keys, as_array(found[on])))


def _join_by_shuffle(
    blocks: Materialized,
    keys_of: KeysOf,
    table: Materialized,
    on: str,
    combine: Combine,
    schema: T.StructType,
    task_memory: int,
) -> Blocks:
    """Each block sends its keys to the buckets of the table, and meets their answers in a second shuffle."""
    cores, buckets_before = cores_of(blocks.spark), [block.bucket for block in blocks.sizes]
    buckets, nothing = max(cores, pieces(table.size, task_memory // 8)), arrow_schema(table.schema).empty_table()

    def requests(block: Block) -> pa.Table:
        keys = keys_of(block.table)
        return pa.table({"key": keys, "block": np.full(len(keys), block.number), "place": np.arange(len(keys))})

    def answer(_: int, stream: Iterator[Block]) -> Iterator[Block]:
        rows = nothing
        for side, its_blocks in groupby(stream, lambda block: block.side):
            if side == 0:
                rows = concatenated(tables_of(its_blocks)).combine_chunks()
                continue
            for asked in rebatch(tables_of(its_blocks), task_memory // 16):
                matches = _matches(asked["key"], rows, on).append_column("place", asked["place"])
                yield from in_buckets(matches, asked["block"].to_numpy())

    def combined(number: int, stream: Iterator[Block]) -> Iterator[Block]:
        own, *answers = tables_of(stream)
        matches = concatenated(answers).sort_by("place").drop_columns("place") if answers else nothing
        keys = keys_of(own)
        if len(matches) != len(keys) or pc.any(pc.not_equal(matches[on], keys)).as_py():
            raise InputChangedError
        yield combine(Block(own, buckets_before[number]), matches)

    rows = table.map(lambda stream: hashed(tables_of(stream), on, buckets, task_memory))
    asked = blocks.map(lambda stream: hashed(map(requests, stream), "key", buckets, task_memory))
    answers = map_buckets(shuffled([rows, asked], buckets), answer)
    # Neighbouring blocks go to one partition, so that the blocks of a bucket still stand together afterwards.
    by_number = replace(blocks, frame=blocks.frame.withColumn("bucket", F.col("number")))
    partitions = tasks_for(blocks.size, *_BYTES_PER_TASK, cores)
    return map_buckets(shuffled([by_number, answers], partitions, len(blocks.sizes)), combined, schema)


def rows_among(blocks: Blocks, table: Materialized, on: str, task_memory: int, is_wanted: bool = True) -> Blocks:
    """The rows whose value in a column is among a table's; or, if those are not wanted, the others."""

    def picked(block: Block, matches: pa.Table) -> Block:
        return Block(block.table.filter(pc.equal(matches[on].is_valid(), is_wanted)), block.bucket)

    return join_back(blocks, itemgetter(on), table, on, picked, blocks.schema, task_memory)
