"""A search in buckets by term: a document goes to the buckets of a few of its terms, and is compared only there.

Traffic then grows with the corpus, and not with its square. A pair may be found in several buckets. A first pass
only measures the buckets, so that each copy of a vector is shuffled once, straight to the task that searches it.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, BlockSize, Materialized
from tfidf_spark.dataflow.frames import schema_of
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.dataflow.shuffle import shuffled, tables_of
from tfidf_spark.kernels.arrays import Array, offsets_of, rebatch, split_by_bucket
from tfidf_spark.kernels.hashing import as_bytes, buckets_of, buckets_of_integers
from tfidf_spark.kernels.search.keys import Keys, first_copies
from tfidf_spark.search.plan import BYTES_PER_WEIGHT, plan_search
from tfidf_spark.search.tasks import Finder, Found, announce, found_in_task, held_table

KeysOf = Callable[[pa.Table], Keys]

# The blocks for task t go under the bucket 2t if it holds them as queries, and under 2t + 1 if they stream past it.
_HELD, _STREAMED = range(2)


class Routing(NamedTuple):
    """Where documents go."""

    asking_keys: KeysOf
    indexed_keys: KeysOf  # Within one corpus these must be the same.
    buckets: int
    by_key: bool  # If so, a row is compared only with those that share the key; otherwise with its whole bucket.
    max_duplicates: int | None  # A query needs no more copies of one vector.


def search_in_buckets(
    queries: Materialized, index: Materialized, routing: Routing, finder: Finder, task_memory: int
) -> Found:
    """What a kernel finds in each bucket. A bucket that is too large for one task has its queries cut into slices."""
    is_one_corpus = queries is index
    asking = _bucket_sizes(queries, routing.asking_keys, routing)
    indexed = asking if is_one_corpus else _bucket_sizes(index, routing.indexed_keys, routing)
    plan = plan_search(asking, indexed, finder.bytes_per_query, task_memory, cores_of(queries.spark), may_shard=False)
    tasks_by_bucket = Counter(asking[task.queries.blocks[0]].bucket for task in plan.tasks)
    first_tasks = offsets_of(np.array([tasks_by_bucket[bucket] for bucket in range(routing.buckets)]))
    asking_rows, tasks = sum(size.rows for size in asking), max(len(plan.tasks), 1)
    announce(asking_rows, sum(size.rows for size in indexed), tasks)

    deal = partial(_dealt, routing, first_tasks, task_memory)
    sides = [queries.map(partial(deal, True, is_one_corpus))]
    sides += [] if is_one_corpus else [index.map(partial(deal, False, True))]
    schema = finder.schema_for(queries, index)

    def search(delivered: Iterator[Block]) -> Iterator[Block]:
        held = None
        for role, blocks in groupby(delivered, lambda block: block.bucket % 2):
            if role == _HELD:
                held = held_table(tables_of(blocks))
            else:
                yield from found_in_task(finder, held, is_one_corpus, tables_of(blocks), schema, task_memory)
                return
        yield from found_in_task(finder, held, is_one_corpus, [], schema, task_memory)

    size = asking_rows * finder.bytes_per_query if finder.is_exhaustive else None
    return Found(shuffled(sides, tasks, 2 * tasks).map(search, schema), needs_merge=True, size=size)


def copies_of(keys: Keys, buckets: int, by_key: bool) -> tuple[Array, Array]:
    """The places of those keys under which rows are sent, and the bucket of each."""
    numbers = buckets_of_integers(keys.terms, buckets)
    if by_key:
        return np.arange(len(numbers)), numbers
    once = np.unique(keys.rows * buckets + numbers, return_index=True)[1]
    return once, numbers[once]


def row_bytes(table: pa.Table) -> Array:
    """About how many bytes each row of some vectors takes."""
    of_weights = pc.list_value_length(table["indices"]).to_numpy().astype(np.int64) * BYTES_PER_WEIGHT
    return np.asarray(of_weights + max(table.nbytes - of_weights.sum(), 0) // max(len(table), 1))


def _bucket_sizes(vectors: Materialized, keys_of: KeysOf, routing: Routing) -> list[BlockSize]:
    """Each bucket that gets any rows, as if it were one block."""

    def measured(blocks: Iterator[Block]) -> Iterator[Block]:
        rows, sizes = np.zeros((2, routing.buckets), np.int64)
        for table in tables_of(blocks):
            sent, buckets = copies_of(keys := keys_of(table), routing.buckets, routing.by_key)
            np.add.at(rows, buckets, 1)
            np.add.at(sizes, buckets, row_bytes(table)[keys.rows[sent]])
        yield Block(pa.table([np.arange(routing.buckets), rows, sizes], BlockSize._fields).filter(rows > 0))

    found = vectors.map(measured, schema_of(**dict.fromkeys(BlockSize._fields, T.LongType()))).to_rows()
    return sorted(map(BlockSize._make, found.groupBy("bucket").agg(F.sum("rows"), F.sum("size")).collect()))


def _dealt(
    routing: Routing, first_tasks: Array, task_memory: int, asks: bool, is_indexed: bool, blocks: Iterator[Block]
) -> Iterator[Block]:
    """Each row for the tasks of its buckets. One of them holds it as a query, and it streams past the others."""
    keys_of = routing.asking_keys if asks else routing.indexed_keys
    for table in map(pa.Table.combine_chunks, rebatch(tables_of(blocks), task_memory // 16)):
        sent, buckets = copies_of(keys := keys_of(table), routing.buckets, routing.by_key)
        for bucket, own in split_by_bucket(pa.table(keys._asdict()).take(sent), buckets):
            first, end = map(int, first_tasks[bucket : bucket + 2])
            if not (slices := end - first):  # The other corpus has nothing in this bucket.
                continue
            rows = _in_groups(table.take(own["rows"]), own["terms"]) if routing.by_key else table.take(own["rows"])
            for number, part in split_by_bucket(rows, buckets_of(rows["id"], slices)) if asks else ():
                yield Block(part, 2 * (first + number) + _HELD)
            if is_indexed and slices > asks:
                yield from _streamed(rows, first, slices, asks, routing.max_duplicates)


def _streamed(rows: pa.Table, first: int, slices: int, asks: bool, max_duplicates: int | None) -> Iterator[Block]:
    """Copies crowd the same buckets, where each slice of them would read all the others. Only the first can win."""
    if max_duplicates is not None and slices > 1:
        rows = first_copies(rows, max_duplicates)
    holders = buckets_of(rows["id"], slices)
    for number in range(slices):
        yield Block(rows.filter(holders != number) if asks else rows, 2 * (first + number) + _STREAMED)


def _in_groups(rows: pa.Table, terms: pa.ChunkedArray) -> pa.Table:
    if "group" not in rows.column_names:
        return rows.append_column("group", terms)
    both = pc.binary_join_element_wise(as_bytes(terms), rows["group"], b" ", null_handling="skip")
    return rows.set_column(rows.column_names.index("group"), "group", both)
