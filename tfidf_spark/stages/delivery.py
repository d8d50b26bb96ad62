"""Bring queries and indexed rows together, so that each task sees its queries first and then its index."""

from collections import deque
from collections.abc import Iterator
from itertools import accumulate, chain

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from tfidf_spark.stages.frames import Batches, keep
from tfidf_spark.stages.packing import Packed
from tfidf_spark.stages.plan import Grid, Plan, group_key

_SHUFFLE_COST = 8  # Shuffling a row takes about as long as reading past it this many times.


def both_sides(queries: Packed, index: Packed) -> DataFrame:
    """The queries, and then the indexed rows. Two corpora may have ids of two types, so each has its own column."""
    indexed = index.frame.withColumnRenamed("id", "neighbor_id").withColumn("is_query", F.lit(False))
    return queries.frame.withColumn("is_query", F.lit(True)).unionByName(indexed, allowMissingColumns=True)


def deliver(queries: Packed, index: Packed, plan: Plan) -> list[DataFrame]:
    """Frames in which the rows of each `task` stand together: some queries, and then rows that they may pair with."""
    rows, frames = both_sides(queries, index), []
    read = (queries.rows + index.rows) * sum(grid.tasks for grid in plan.grids)
    wanted = sum(grid.shards * grid.group.queries + grid.slices * grid.group.rows for grid in plan.grids)
    if read > _SHUFFLE_COST * max(wanted, 1):
        frames.append(_shuffled(rows, plan.grids))
    elif plan.grids:
        # `coalesce` keeps the order of partitions, but moves the first that has a preferred host to the front.
        # Kept queries have one whenever the index has, once another job has made the scheduler look again.
        leading = queries if queries is index else Packed.of(keep(queries.frame))
        frames.append(_streamed(both_sides(leading, index), plan.grids))
    if plan.shared_tasks:
        key = group_key(rows)
        small = rows.where(~key.isin([grid.group.key for grid in plan.grids])).repartition(plan.shared_tasks, key)
        frames.append(small.sortWithinPartitions(F.desc("is_query")).withColumn("task", F.lit(0)))
    return frames or [rows.limit(0).withColumn("task", F.lit(0))]


def queries_and_index(batches: Batches) -> tuple[Batches, Batches]:
    """In a task, the two sides of the rows that were delivered to it."""
    stream, held, first = iter(batches), deque[pa.RecordBatch](), []
    for batch in stream:
        count = pc.index(batch["is_query"], False).as_py()
        held.append(batch if count < 0 else batch[:count])
        if count >= 0:
            first.append(batch[count:])
            break

    def indexed_rows() -> Iterator[pa.RecordBatch]:
        for batch in chain(first, stream):
            if batch["is_query"].true_count:  # Spark keeps this order, but does not promise to.
                raise RuntimeError("Spark delivered a query after indexed rows, so its search would be partial.")
            yield batch.drop_columns("id").rename_columns({"neighbor_id": "id"})

    return (held.popleft() for _ in range(len(held))), indexed_rows()  # Let go of each batch as it is taken.


def _streamed(rows: DataFrame, grids: list[Grid]) -> DataFrame:
    """A Cartesian product with one row for each task makes every task read all rows in order, with no shuffle."""
    firsts, count = _first_tasks(grids), sum(grid.tasks for grid in grids)
    at = F.size(F.filter(firsts, lambda first: first <= F.col("id"))) - 1
    (slices, shards), place = _shape(grids, at), F.col("id") - firsts[at]
    tasks = rows.sparkSession.range(0, count, 1, count).select(
        F.col("id").alias("task"),
        _keys(grids)[at].alias("task_key"),
        slices.alias("slices"),
        shards.alias("shards"),
        (place % slices).alias("slice"),
        F.floor(place / slices).alias("shard"),
    )
    is_mine = F.when(F.col("is_query"), _part("id", F.col("slices")) == F.col("slice")).otherwise(
        (F.col("shards") == 1) | (_part("neighbor_id", F.col("shards")) == F.col("shard"))
    )
    # The rows must be on the left: Spark buffers the right side.
    is_wanted = (group_key(rows) == F.col("task_key")) & is_mine
    return rows.coalesce(1).join(tasks.hint("shuffle_replicate_nl"), is_wanted, "inner").select(*rows.columns, "task")


def _shuffled(rows: DataFrame, grids: list[Grid]) -> DataFrame:
    """Send each row to the tasks that want it. This is for many tasks that each want few of the rows."""
    at = F.call_function("array_position", _keys(grids), group_key(rows)).cast("int") - 1  # As Spark 3 takes it.
    (slices, shards), first = _shape(grids, at), _first_tasks(grids)[at]
    of_slice, of_shard = first + _part("id", slices), first + _part("neighbor_id", shards) * slices
    tasks = F.when(F.col("is_query"), F.sequence(of_slice, of_slice + (shards - 1) * slices, slices)).otherwise(
        F.sequence(of_shard, of_shard + slices - 1)
    )
    copies = rows.where(at >= 0).withColumn("task", F.explode(tasks))
    # Tasks that hash to one partition run there in turn. Spare partitions make that rare.
    partitions = 4 * sum(grid.tasks for grid in grids)
    return copies.repartition(partitions, "task").sortWithinPartitions("task", F.desc("is_query"))


def _keys(grids: list[Grid]) -> Column:
    return F.array(*(F.lit(grid.group.key).cast("long") for grid in grids))


def _first_tasks(grids: list[Grid]) -> Column:
    return F.lit([0, *accumulate(grid.tasks for grid in grids[:-1])])


def _shape(grids: list[Grid], at: Column) -> tuple[Column, Column]:
    return F.lit([grid.slices for grid in grids])[at], F.lit([grid.shards for grid in grids])[at]


def _part(name: str, parts: Column) -> Column:
    return F.pmod(F.xxhash64(name), parts)
