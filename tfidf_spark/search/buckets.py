"""Whether a search at a threshold goes through buckets by term, and through how many."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, BlockSize, Materialized
from tfidf_spark.dataflow.frames import pieces, schema_of
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.kernels.arrays import Array
from tfidf_spark.kernels.search.keys import Keys, has_prefixes, prefix_keys
from tfidf_spark.kernels.search.neighbors import Search
from tfidf_spark.search.plan import PER_QUERY_BYTE, QUERY_SHARE, plan_search
from tfidf_spark.search.routing import KeysOf, Routing, copies_of, row_bytes, search_in_buckets
from tfidf_spark.search.tasks import Finder, Found, run_search

_SHARED_TERMS = "tfidf_spark.shared_terms"
_SAMPLED_BLOCKS, _SAMPLED_ROWS = 16, 1000  # The rows are those of one block.
# Costs are counted in rows delivered to a task. Buckets are not worth a look until each row is delivered so often.
_LEAST_DELIVERIES, _ROUTING_COST = 2.5, 1.0


def with_shared_terms(vectors: Materialized, count: int | None) -> Materialized:
    """Vectors to search, with a note that each term from this index on is in just one document of both sides."""
    fields = [T.StructField(field.name, field.dataType, metadata={_SHARED_TERMS: count}) for field in vectors.schema]
    return replace(vectors, schema=T.StructType(fields))


def shared_terms_of(vectors: Materialized) -> int:
    count = vectors.schema["indices"].metadata.get(_SHARED_TERMS)
    return 2**31 - 1 if count is None else int(count)


def exact_search(
    queries: Materialized,
    index: Materialized,
    search: Search,
    finder: Finder,
    max_duplicates: int | None,
    task_memory: int,
) -> Found:
    """What a kernel finds among all rows; in buckets in which every pair at the threshold meets, if that costs less."""
    keys_of = partial(prefix_keys, search, shared_terms_of(index))
    if has_prefixes(search) and (buckets := cheapest_buckets(queries, index, keys_of, task_memory)):
        routing = Routing(keys_of, keys_of, buckets, False, max_duplicates)
        return search_in_buckets(queries, index, routing, finder, task_memory)
    return run_search(queries, index, finder, task_memory)


def buckets_for(size: float, task_memory: int, cores: int) -> int:
    """How many buckets so many bytes of routed vectors get.

    Hashing spreads terms unevenly, so a bucket is planned at half of what a task can hold.
    """
    return pieces(pieces(size, task_memory * QUERY_SHARE / PER_QUERY_BYTE / 2), cores) * cores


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
            keys = keys_of(table := block.table.take(np.arange(0, len(block.table), step)))
            counts = np.full(len(keys.rows), step * every)
            stands_for = {"count": counts, "size": counts * row_bytes(table)[keys.rows]}
            yield Block(pa.table({"row": block.number * _SAMPLED_ROWS + keys.rows, "term": keys.terms, **stands_for}))

    every = pieces(len(vectors.sizes), _SAMPLED_BLOCKS)
    schema = schema_of(**dict.fromkeys(("row", "term", "count", "size"), T.LongType()))
    found = replace(vectors, source=vectors.frame.where(F.col("number") % every == 0)).map(sampled, schema).collect()
    return {name: found[name].to_numpy() for name in schema.names}


def _expected_sizes(sample: dict[str, Array], buckets: int) -> list[BlockSize]:
    """Each bucket as if it were one block."""
    sent, numbers = copies_of(Keys(sample["row"], sample["term"]), buckets, by_key=False)
    counts, sizes = (np.bincount(numbers, sample[name][sent]) for name in ("count", "size"))
    return [BlockSize(number, int(count), int(sizes[number])) for number, count in enumerate(counts) if count]
