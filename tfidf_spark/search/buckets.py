"""Buckets by term: a document goes to the buckets of a few of its terms, and is compared only within them.

Traffic then grows with the corpus, and not with its square. A pair may be found in several buckets.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, BlockSize, Materialized
from tfidf_spark.dataflow.frames import pieces, schema_of, types_of
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.dataflow.shuffle import gathered, map_buckets, tables_of
from tfidf_spark.kernels.arrays import Array, rebatch, split_by_bucket
from tfidf_spark.kernels.hashing import as_bytes, buckets_of_integers
from tfidf_spark.kernels.search.keys import Keys, first_copies, has_prefixes, prefix_keys
from tfidf_spark.kernels.search.neighbors import Search
from tfidf_spark.search.plan import PER_QUERY_BYTE, QUERY_SHARE, plan_search

KeysOf = Callable[[pa.Table], Keys]

_SHARED_TERMS = "tfidf_spark.shared_terms"
_SAMPLED_BLOCKS, _SAMPLED_ROWS = 16, 1000  # The rows are those of one block.
# Costs are counted in rows delivered to a task. Buckets are not worth a look until each row is delivered so often.
_LEAST_DELIVERIES, _ROUTING_COST = 2.5, 2.0


def with_shared_terms(vectors: Materialized, count: int | None) -> Materialized:
    """Vectors to search, with a note that each term from this index on is in just one document of both sides."""
    fields = [T.StructField(field.name, field.dataType, metadata={_SHARED_TERMS: count}) for field in vectors.schema]
    return replace(vectors, schema=T.StructType(fields))


def shared_terms_of(vectors: Materialized) -> int:
    count = vectors.schema["indices"].metadata.get(_SHARED_TERMS)
    return 2**31 - 1 if count is None else int(count)


def in_prefix_buckets(
    queries: Materialized, index: Materialized, search: Search, max_duplicates: int | None, task_memory: int
) -> tuple[Materialized, Materialized] | None:
    """Both sides in buckets in which every pair at the threshold meets; None if a plain search costs less."""
    keys_of = partial(prefix_keys, search, shared_terms_of(index))
    if not has_prefixes(search) or not (buckets := cheapest_buckets(queries, index, keys_of, task_memory)):
        return None
    asking = routed(queries, keys_of, buckets, task_memory)
    indexed = asking if index is queries else routed(index, keys_of, buckets, task_memory)
    return asking, without_spare_copies(indexed, max_duplicates, task_memory)


def routed(
    vectors: Materialized, keys_of: KeysOf, buckets: int, task_memory: int, by_key: bool = False
) -> Materialized:
    """Each row once in each bucket of its keys; or once for each key, in the `group` of that key, if `by_key`."""

    def dealt(blocks: Iterator[Block]) -> Iterator[Block]:
        for table in map(pa.Table.combine_chunks, rebatch(tables_of(blocks), task_memory // 16)):
            keys = keys_of(table)
            for bucket, own in split_by_bucket(pa.table(keys._asdict()), buckets_of_integers(keys.terms, buckets)):
                rows = table.take(own["rows"] if by_key else pc.unique(own["rows"]))
                yield Block(_in_groups(rows, own["terms"]) if by_key else rows, bucket)

    groups = {"group": T.BinaryType()} if by_key else {}
    return gathered(vectors.map(dealt, schema_of(**types_of(vectors.schema, *vectors.schema.names) | groups)), buckets)


def _in_groups(rows: pa.Table, terms: pa.ChunkedArray) -> pa.Table:
    if "group" not in rows.column_names:
        return rows.append_column("group", as_bytes(terms))
    both = pc.binary_join_element_wise(as_bytes(terms), rows["group"], b" ", null_handling="skip")
    return rows.set_column(rows.column_names.index("group"), "group", both)


def without_spare_copies(index: Materialized, max_duplicates: int | None, task_memory: int) -> Materialized:
    """Copies crowd the same buckets, where each slice of them would read all the others. Only the first can win."""
    sizes = np.bincount([block.bucket for block in index.sizes], [block.size for block in index.sizes], 1)
    slices = sizes // (2 * _bucket_bytes(task_memory))
    if max_duplicates is None or slices @ sizes <= 2 * index.size:  # That is about what a further pass would cost.
        return index

    def thinned(bucket: int, blocks: Iterator[Block]) -> Iterator[Block]:
        tables = rebatch(tables_of(blocks), task_memory // 16)
        return (Block(first_copies(table, max_duplicates), bucket) for table in tables)

    return map_buckets(index, thinned).materialize()


def buckets_for(size: float, task_memory: int, cores: int) -> int:
    """How many buckets so many bytes of routed vectors get."""
    return pieces(pieces(size, _bucket_bytes(task_memory)), cores) * cores


def _bucket_bytes(task_memory: int) -> float:
    """Hashing spreads terms unevenly, so a bucket is planned at half of what a task can hold."""
    return task_memory * QUERY_SHARE / PER_QUERY_BYTE / 2


def cheapest_buckets(queries: Materialized, index: Materialized, keys_of: KeysOf, task_memory: int) -> int:
    """How many buckets cost least, judged by a sample; 0 for none. One bucket just leaves out rows with no key."""
    cores, rows = cores_of(queries.spark), queries.rows + index.rows

    def deliveries(asking: list[BlockSize], indexed: list[BlockSize]) -> int:
        return sum(span.rows for task in plan_search(asking, indexed, 0, task_memory, cores).tasks for span in task)

    costs: dict[int, float] = {0: deliveries(queries.sizes, index.sizes)}
    if costs[0] <= _LEAST_DELIVERIES * rows:
        return 0
    samples = [_sampled_keys(side, keys_of) for side in ([queries] if index is queries else [queries, index])]
    largest = max(sample["size"].sum() for sample in samples)
    for buckets in (1, buckets_for(largest, task_memory, cores)):
        sides = [_expected_sizes(sample, buckets) for sample in samples]
        copies = sum(block.rows for side in sides for block in side)
        costs[buckets] = deliveries(sides[0], sides[-1]) + _ROUTING_COST * copies + rows / 2
    return min(costs, key=costs.__getitem__)


def _sampled_keys(vectors: Materialized, keys_of: KeysOf) -> dict[str, Array]:
    """For each key of some rows: its row and term, and the rows and bytes of the corpus that it stands for."""

    def sampled(blocks: Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            step = pieces(len(block.table), _SAMPLED_ROWS)
            keys = keys_of(block.table.take(np.arange(0, len(block.table), step)))
            stands_for = {"count": float(step), "size": step * block.table.nbytes / len(block.table)}
            columns = {name: np.full(len(keys.rows), value) for name, value in stands_for.items()}
            yield Block(pa.table({"row": block.number * _SAMPLED_ROWS + keys.rows, "term": keys.terms, **columns}))

    every = pieces(len(vectors.sizes), _SAMPLED_BLOCKS)
    schema = schema_of(row=T.LongType(), term=T.LongType(), count=T.DoubleType(), size=T.DoubleType())
    found = replace(vectors, frame=vectors.frame.where(F.col("number") % every == 0)).map(sampled, schema).collect()
    return {name: found[name].to_numpy() * (every if name in ("count", "size") else 1) for name in schema.names}


def _expected_sizes(sample: dict[str, Array], buckets: int) -> list[BlockSize]:
    """Each bucket as if it were one block."""
    bucket = buckets_of_integers(sample["term"], buckets)
    once = np.unique(sample["row"] * buckets + bucket, return_index=True)[1]
    rows, sizes = (np.bincount(bucket[once], sample[name][once]).astype(int).tolist() for name in ("count", "size"))
    return [BlockSize(number, count, sizes[number]) for number, count in enumerate(rows) if count]
