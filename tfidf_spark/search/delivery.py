"""Bring each task the blocks of its plan, and put them in the plan's order however Spark delivers them."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice

import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F

from tfidf_spark.dataflow.blocks import Block, Blocks, Materialized, bytes_of, table_in, union_of_blocks
from tfidf_spark.dataflow.frames import array_of
from tfidf_spark.dataflow.shuffle import shuffled
from tfidf_spark.errors import InputChangedError
from tfidf_spark.search.plan import Span, Task

_SHUFFLE_COST = 8  # Shuffling a block takes about as long as reading past it this many times.


def deliver(queries: Materialized, index: Materialized, tasks: Sequence[Task]) -> Blocks:
    """A partition for each task, with the blocks that it wants under its number as their bucket."""
    both, count = union_of_blocks([queries, index]), len(tasks)
    blocks, numbers = both.frame.drop("bucket"), both.spark.range(0, count, 1, max(count, 1)).toDF("bucket")
    is_wanted = F.when(F.col("side") == 0, _is_in([task.queries for task in tasks])).otherwise(
        _is_in([task.indexed for task in tasks])
    )
    wanted = sum(len(span.blocks) for task in tasks for span in task)
    if count * (len(queries.sizes) + len(index.sizes)) > _SHUFFLE_COST * wanted:
        copies = blocks.join(numbers.hint("broadcast"), is_wanted, "inner")
        return shuffled([Blocks(copies, both.schema)], count)
    # A Cartesian product makes every task read all blocks where they are held, with no shuffle. The blocks must be
    # on the left, because Spark buffers the right side.
    return Blocks(blocks.coalesce(1).join(numbers.hint("shuffle_replicate_nl"), is_wanted, "inner"), both.schema)


def _is_in(spans: list[Span]) -> Column:
    task = F.col("bucket").cast("int")
    first, last = (array_of(span.blocks[end] for span in spans)[task] for end in (0, -1))
    return F.col("number").between(first, last)


def sides_of(task: Task, delivered: Iterator[Block]) -> tuple[Iterator[pa.Table], Iterator[pa.Table]]:
    """In a task, the rows of its queries and of its index. The former must be read first."""
    planned = [(side, number) for side, span in enumerate(task) for number in span.blocks]
    tables = _in_order(planned, delivered)
    return _rows_of(task.queries, tables), _rows_of(task.indexed, tables)


def _in_order(planned: list[tuple[int, int]], delivered: Iterator[Block]) -> Iterator[pa.Table]:
    """Spark keeps the order as a rule, but does not promise to. A block that is early waits on the local disk."""
    early: dict[tuple[int, int], tuple[int, int]] = {}  # Each has its start in the file, and its length.
    with ExitStack() as stack:
        file = None
        for wanted in planned:
            if file and wanted in early:
                start, length = early.pop(wanted)
                yield table_in(pa.py_buffer(os.pread(file.fileno(), length, start)))
                continue
            for block in delivered:
                if (block.side, block.number) == wanted:
                    yield block.table
                    break
                folder = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or None
                file = file or stack.enter_context(tempfile.TemporaryFile(dir=folder))
                early[block.side, block.number] = file.tell(), file.write(bytes_of(block.table))
                file.flush()
            else:
                raise InputChangedError


def _rows_of(span: Span, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    skipped, left = span.skipped, span.rows
    for table in islice(tables, len(span.blocks)):
        yield (rows := table.slice(skipped, left))
        skipped, left = 0, left - len(rows)
    if left:
        raise InputChangedError
