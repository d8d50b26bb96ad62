"""Bring the blocks of each bucket together."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import BLOCK_BYTES, Block, Blocks, Materialized, union_of_blocks
from tfidf_spark.dataflow.frames import array_of
from tfidf_spark.kernels.arrays import Array, rebatch, split_by_bucket
from tfidf_spark.kernels.hashing import buckets_of, spark_hashes

BucketWork = Callable[[int, Iterator[Block]], Iterable[Block]]


def in_buckets(table: pa.Table, buckets: Array) -> Iterator[Block]:
    """A block for each bucket that has any of these rows."""
    return (Block(rows, bucket) for bucket, rows in split_by_bucket(table, buckets))


def hashed(tables: Iterable[pa.Table], key: str, buckets: int, task_memory: int) -> Iterator[Block]:
    """Rows in buckets by the hash of a column. Many are dealt out at once, so that each bucket's part is not tiny."""
    for table in rebatch(tables, task_memory // 16):
        yield from in_buckets(table, buckets_of(table[key], buckets))


def shuffled(sides: Sequence[Blocks], partitions: int, buckets: int | None = None) -> Blocks:
    """The blocks in order of bucket, then of side, and then as they were made.

    Each partition gets one bucket, or an equal run of so many `buckets`.
    """
    # Spark partitions by hash, which would leave a third of the partitions empty and give others several buckets.
    # So each bucket goes under a key that hashes to its partition.
    keys = np.unique(spark_hashes(np.arange(32 * partitions)) % partitions, return_index=True)[1]
    key = array_of(keys)[F.floor(F.col("bucket") * partitions / (buckets or partitions)).cast("int")].cast("int")
    together = union_of_blocks(sides) if len(sides) > 1 else sides[0]
    made = together.frame.withColumn("made", F.monotonically_increasing_id())
    ordered = made.repartition(partitions, key).sortWithinPartitions("bucket", "side", "made")
    return Blocks(ordered.drop("made"), together.schema)


def map_buckets(blocks: Blocks, work: BucketWork, schema: T.StructType | None = None) -> Blocks:
    """Run a function over the blocks of each bucket, which stand together."""

    def each_bucket(stream: Iterator[Block]) -> Iterator[Block]:
        for bucket, its_blocks in groupby(stream, lambda block: block.bucket):
            yield from work(bucket, its_blocks)

    return blocks.map(each_bucket, schema)


def gathered(dealt: Blocks, buckets: int) -> Materialized:
    """The rows of each bucket, together and in blocks of the usual size."""

    def joined(bucket: int, blocks: Iterator[Block]) -> Iterator[Block]:
        return (Block(table, bucket) for table in rebatch(tables_of(blocks), BLOCK_BYTES))

    return map_buckets(shuffled([dealt], buckets), joined).materialize()


def tables_of(blocks: Iterable[Block]) -> Iterator[pa.Table]:
    return (block.table for block in blocks)
