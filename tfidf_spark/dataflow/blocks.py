"""Tables whose rows travel in blocks.

Spark pays for each row, and for each element of an array, but copies a binary value at once. So between stages a
DataFrame's row is a *block*: some thousand of the table's rows in Arrow's IPC format.
"""

import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.dataflow.frames import Batches, array_of, arrow_schema, map_tables, schema_of, types_of, union_of
from tfidf_spark.dataflow.session import materialize
from tfidf_spark.errors import input_errors_unwrapped
from tfidf_spark.kernels.arrays import concatenated, in_parts, rebatch

BLOCK_BYTES = 4 << 20

_FRAME = schema_of(
    bucket=T.LongType(),
    number=T.LongType(),
    side=T.LongType(),
    rows=T.LongType(),
    size=T.LongType(),
    tallies=T.StringType(),
    data=T.BinaryType(),
)
_PARTITION_SHIFT = 33  # monotonically_increasing_id has the partition above this bit, and the row below.


class Block(NamedTuple):
    """Some rows of a table, as a task sees them."""

    table: pa.Table
    bucket: int = 0  # A shuffle brings the blocks of one bucket together.
    tallies: Mapping[str, int] = {}  # The driver adds these up.
    number: int = 0  # This is its place among the materialized blocks that it came from.
    side: int = 0  # It came from this one of a step's inputs.


class BlockSize(NamedTuple):
    """What the driver knows of a materialized block."""

    bucket: int
    rows: int
    size: int  # This counts bytes.


Work = Callable[[Iterator[Block]], Iterable[Block]]
Pack = Callable[[Batches], Iterable[Block]]


@dataclass(frozen=True)
class Blocks:
    """A DataFrame of blocks, and the schema of the rows inside them.

    Spark would give each step a Python worker of its own, and pass every block through the JVM between two. So steps
    that follow each other are composed here, and Spark sees them as one.
    """

    source: DataFrame
    schema: T.StructType
    pending: Pack | None = field(default=None, kw_only=True)  # This makes the blocks, unless `source` has them already.

    @property
    def spark(self) -> SparkSession:
        return self.source.sparkSession

    @cached_property
    def frame(self) -> DataFrame:
        """A row for each block."""
        if (pack := self.pending) is None:
            return self.source
        return map_tables(self.source, lambda batches: _encoded(pack(batches)), _FRAME)

    def _reader(self) -> Callable[[Batches], Iterator[Block]]:
        """What gives a task the blocks, just as they would come out of `frame`."""
        if (pack := self.pending) is None:
            return decoded
        return lambda batches: (
            Block(table.combine_chunks(), block.bucket) for block in pack(batches) for table in _cut(block.table)
        )

    def map(self, work: Work, schema: T.StructType | None = None) -> "Blocks":
        """Run a function over each partition's blocks. They keep their schema unless another is given."""
        read = self._reader()
        return to_blocks(self.source, lambda batches: work(read(batches)), schema or self.schema)

    def map_tables(self, convert: Callable[[pa.Table], pa.Table], schema: T.StructType | None = None) -> "Blocks":
        """Convert each block's rows. It stays in its bucket."""
        return self.map(lambda blocks: (Block(convert(block.table), block.bucket) for block in blocks), schema)

    def to_rows(self, *columns: str) -> DataFrame:
        """The table, or some of its columns, with a Spark row for each of its own."""
        schema = T.StructType([self.schema[name] for name in columns]) if columns else self.schema
        names, read = schema.names, self._reader()
        return map_tables(self.source, lambda batches: (each.table.select(names) for each in read(batches)), schema)

    def collect(self) -> pa.Table:
        """A small table, on the driver."""
        with input_errors_unwrapped():
            tables = [table_in(pa.py_buffer(row["data"])) for row in self.frame.select("data").collect()]
        return concatenated(tables) if tables else arrow_schema(self.schema).empty_table()

    def materialize(self) -> "Materialized":
        """Compute the blocks now, number them and measure them."""
        held = materialize(self.frame.withColumn("number", F.monotonically_increasing_id()), eager=False)
        with input_errors_unwrapped():
            found = sorted(held.select("number", "bucket", "rows", "size", "tallies").collect())
        tallies: Counter[str] = Counter()
        for row in found:
            tallies.update(json.loads(row["tallies"]))
        in_partition = Counter(row["number"] >> _PARTITION_SHIFT for row in found)
        firsts = array_of(accumulate((in_partition[each] for each in range(max(in_partition, default=0))), initial=0))
        partition, place = F.shiftright("number", _PARTITION_SHIFT), F.col("number") % (1 << _PARTITION_SHIFT)
        numbered = held.withColumn("number", firsts[partition.cast("int")] + place)
        return Materialized(numbered, self.schema, [BlockSize(*row[1:4]) for row in found], tallies)


@dataclass(frozen=True)
class Materialized(Blocks):
    """Blocks that the executors hold, numbered from 0."""

    sizes: list[BlockSize]
    tallies: Counter[str]

    @property
    def rows(self) -> int:
        return sum(block.rows for block in self.sizes)

    @property
    def size(self) -> int:
        return sum(block.size for block in self.sizes)

    @property
    def first_rows(self) -> list[int]:
        """For each block, how many rows come before it."""
        return list(accumulate((block.rows for block in self.sizes), initial=0))

    def materialize(self) -> "Materialized":
        return self

    def with_row_numbers(self, name: str, *columns: str) -> "Materialized":
        """These columns, and one of this name with each row's place from 0."""
        first_rows = self.first_rows

        def numbered(blocks: Iterator[Block]) -> Iterator[Block]:
            for block in blocks:
                places = first_rows[block.number] + np.arange(len(block.table))
                yield Block(block.table.select(columns).append_column(name, [places]))

        return self.map(numbered, schema_of(**types_of(self.schema, *columns), **{name: T.LongType()})).materialize()

    def followed_by(self, other: "Materialized") -> "Materialized":
        """These blocks and then those, which have the same columns."""
        frame = self.frame.union(other.frame.withColumn("number", F.col("number") + len(self.sizes)))
        return replace(self, source=frame, sizes=self.sizes + other.sizes, tallies=self.tallies + other.tallies)


def to_blocks(rows: DataFrame, work: Pack | None = None, schema: T.StructType | None = None) -> Blocks:
    """The blocks that a function makes of each partition's rows; by default, just those rows."""
    pack = work or (lambda batches: map(Block, rebatch(batches, BLOCK_BYTES)))
    return Blocks(rows, schema or rows.schema, pending=pack)


def in_order_of_id(documents: DataFrame) -> DataFrame:
    """After a shuffle, Spark promises a second attempt the same rows, but not their order. Blocks need both."""
    return documents.sortWithinPartitions("id")


def union_of_blocks(tables: Sequence[Blocks]) -> Blocks:
    """The blocks of all these tables, each marked with its table's place as its side."""
    frames = (table.frame.withColumn("side", F.lit(side)) for side, table in enumerate(tables))
    return Blocks(union_of(frames), tables[0].schema)


def decoded(batches: Batches) -> Iterator[Block]:
    """The blocks in the rows that Spark hands to a task. Their tables share those rows' memory."""
    for batch in batches:
        for row, data in zip(batch.select(["bucket", "number", "side"]).to_pylist(), batch["data"], strict=True):
            yield Block(table_in(data.as_buffer()), **row)


def table_in(data: pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def bytes_of(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return sink.getvalue()


def _encoded(blocks: Iterable[Block]) -> Iterator[pa.Table]:
    for block in blocks:
        for at, table in enumerate(_cut(block.table)):
            data, tallies = bytes_of(table), json.dumps({} if at else dict(block.tallies))
            ends = pa.array([0, len(data)], pa.int32()).buffers()[1]
            value = pa.Array.from_buffers(pa.binary(), 1, [None, ends, data])
            yield pa.table([[block.bucket], [0], [0], [len(table)], [len(data)], [tallies], value], _FRAME.names)


def _cut(table: pa.Table) -> Iterator[pa.Table]:
    """A table in parts of about a block's size. One with a dictionary stays whole, as each part would repeat it."""
    has_dictionary = any(pa.types.is_dictionary(getattr(kind, "value_type", kind)) for kind in table.schema.types)
    return in_parts(table, sys.maxsize if has_dictionary else BLOCK_BYTES * 3 // 2)
