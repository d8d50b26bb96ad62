"""Requests from blocks to buckets, and the answers back: two shuffles that leave the blocks whole."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, Blocks, Materialized
from tfidf_spark.dataflow.frames import tasks_for
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.dataflow.shuffle import hashed, in_buckets, map_buckets, shuffled, tables_of
from tfidf_spark.errors import InputChangedError
from tfidf_spark.kernels.arrays import Array, concatenated

KeysOf = Callable[[pa.Table], pa.Array | pa.ChunkedArray]
Combine = Callable[[Block, pa.Table], Block]

_BYTES_PER_TASK = (16 << 20, 256 << 20)  # These are the least that is worth a task, and the most.


@dataclass(frozen=True)
class Exchange:
    """What blocks ask, and how a bucket answers."""

    keys_of: KeysOf  # A block has a request for each, which goes to the bucket of that `key`.
    # This gets a bucket's number, its own rows if any, and its requests. It gives tables made by `answers_to`.
    answer: Callable[[int, pa.Table | None, Iterator[pa.Table]], Iterable[pa.Table]]
    no_answers: pa.Table
    buckets: int
    rows: Blocks | None = None  # These are the buckets' own.
    details_of: Callable[[Block], dict[str, Array]] = lambda _: {}  # These are the requests' further columns.


def answers_to(requests: pa.Table, answers: pa.Table) -> pa.Table:
    """An answer for each of these requests, addressed to where that came from."""
    return answers.append_column("block", requests["block"]).append_column("place", requests["place"])


def exchanged(
    blocks: Materialized, exchange: Exchange, combine: Combine, schema: T.StructType, task_memory: int
) -> Blocks:
    """What `combine` makes of each block and of a row for each of its requests in turn: the answer, or nulls."""
    sizes, buckets, no_answers = blocks.sizes, exchange.buckets, exchange.no_answers
    # Tasks cannot be sent the DataFrame of `rows`, and so not the whole exchange.
    keys_of, details_of, answer = exchange.keys_of, exchange.details_of, exchange.answer

    def keys(block: Block) -> pa.Array | pa.ChunkedArray:
        if len(block.table) != sizes[block.number].rows:
            raise InputChangedError
        return keys_of(block.table)

    def addressed(block: Block) -> pa.Table:
        asked = pa.table({"key": keys(block), **details_of(block)})
        asked = asked.append_column("block", [np.full(len(asked), block.number, np.min_scalar_type(len(sizes)))])
        return asked.append_column("place", [np.arange(len(asked), dtype=np.int32)])

    def answered(bucket: int, stream: Iterator[Block]) -> Iterator[Block]:
        own = None
        for side, its_blocks in groupby(stream, lambda block: block.side):
            if has_rows and side == 0:
                own = concatenated(tables_of(its_blocks)).combine_chunks()
                continue
            for table in answer(bucket, own, tables_of(its_blocks)):
                yield from in_buckets(table.drop_columns("block"), table["block"].to_numpy())

    def combined(number: int, stream: Iterator[Block]) -> Iterator[Block]:
        own, *tables = stream
        answers, rows = no_answers, np.full(len(keys(own)), -1)
        if tables:
            answers = concatenated(tables_of(tables))
            rows[answers["place"].to_numpy()] = np.arange(len(answers))
        in_turn = answers.select(no_answers.column_names).take(pa.array(rows, mask=rows < 0))
        yield combine(own._replace(bucket=sizes[number].bucket), in_turn)

    has_rows = exchange.rows is not None
    asked = blocks.map(lambda stream: hashed(map(addressed, stream), "key", buckets, task_memory))
    replies = map_buckets(shuffled([exchange.rows, asked] if exchange.rows else [asked], buckets), answered)
    # Neighbouring blocks go to one partition, so that the blocks of a bucket still stand together afterwards.
    by_number = replace(blocks, source=blocks.frame.withColumn("bucket", F.col("number")))
    partitions = tasks_for(blocks.size, *_BYTES_PER_TASK, cores_of(blocks.spark))
    return map_buckets(shuffled([by_number, replies], partitions, len(sizes)), combined, schema)
