"""Join a table back to blocks, such as idf to the counts, without taking the blocks apart."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, Blocks, Materialized
from tfidf_spark.dataflow.exchange import Combine, Exchange, KeysOf, answers_to, exchanged
from tfidf_spark.dataflow.frames import arrow_schema, pieces
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.dataflow.shuffle import hashed
from tfidf_spark.kernels.arrays import as_array, batched, rebatch
from tfidf_spark.kernels.hashing import factorize_texts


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
    columns: Sequence[str] = (),
) -> Blocks:
    """What `combine` makes of each block and its *matches*: for each of its keys in turn, the table's row or nulls.

    The column `on` has no key twice. Matches have these `columns`, or else all. A small table is broadcast, and a
    large one is joined by a shuffle.
    """
    wanted = list(columns or table.schema.names)
    needed_columns = list(dict.fromkeys([on, *wanted]))
    if fits_broadcast(table, task_memory):
        rows = table.collect().select(needed_columns).combine_chunks()  # Spark broadcasts what a function uses.
        return blocks.map(partial(_joined_here, keys_of, rows[on], rows.select(wanted), combine, task_memory), schema)

    def answer(_: int, own: pa.Table | None, requests: Iterator[pa.Table]) -> Iterator[pa.Table]:
        for asked in rebatch(requests, task_memory // 8) if own else ():
            assert own
            places = _places(asked["key"], own[on])
            yield answers_to(asked.filter(places.is_valid()), own.select(wanted).take(places.drop_null()))

    buckets = max(cores_of(blocks.spark), pieces(table.size, task_memory // 8))
    needed = table.map(
        lambda stream: hashed((each.table.select(needed_columns) for each in stream), on, buckets, task_memory)
    )
    nothing = arrow_schema(table.schema).empty_table().select(wanted)
    exchange = Exchange(keys_of, answer, nothing, buckets, needed)
    return exchanged(blocks.materialize(), exchange, combine, schema, task_memory)


def _joined_here(
    keys_of: KeysOf, among: pa.ChunkedArray, rows: pa.Table, combine: Combine, task_memory: int, blocks: Iterator[Block]
) -> Iterator[Block]:
    """Each lookup passes over the whole table, so several blocks share one."""
    for batch in batched(blocks, lambda block: block.table.nbytes, task_memory // 16):
        keys = [as_array(keys_of(block.table)) for block in batch]
        places = _places(pa.concat_arrays(keys), among)
        for block, (start, end) in zip(batch, pairwise(accumulate(map(len, keys), initial=0)), strict=True):
            yield combine(block, rows.take(places[start:end]))


def _places(keys: pa.Array | pa.ChunkedArray, among: pa.ChunkedArray) -> pa.Array:
    """Where each key stands among some values, or null."""
    if not (keys.type == among.type == pa.string()):
        return as_array(pc.index_in(keys, as_array(among)))
    numbers, distinct = factorize_texts(pa.chunked_array([*among.chunks, as_array(keys)]))
    place_of = np.full(len(distinct), -1, np.int32)
    place_of[numbers[: len(among)]] = np.arange(len(among))
    places = place_of[numbers[len(among) :]]
    return pa.array(places, mask=places < 0)


def rows_among(blocks: Blocks, table: Materialized, on: str, task_memory: int, is_wanted: bool = True) -> Blocks:
    """The rows whose value in a column is among a table's; or, if those are not wanted, the others."""

    def picked(block: Block, matches: pa.Table) -> Block:
        return Block(block.table.filter(pc.equal(matches[on].is_valid(), is_wanted)), block.bucket)

    return join_back(blocks, itemgetter(on), table, on, picked, blocks.schema, task_memory, [on])
