"""Duplicate clusters: the connected components of all pairs that reach the threshold."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from tfidf_spark.kernels.arrays import rebatch
from tfidf_spark.kernels.components import stars
from tfidf_spark.kernels.search.neighbors import Search, reaching
from tfidf_spark.settings import Settings
from tfidf_spark.stages.frames import Batches, cores_of, keep, map_tables
from tfidf_spark.stages.packing import Packed
from tfidf_spark.stages.stored import Stored, parted_vectors
from tfidf_spark.stages.tasks import Task, run_search

_BYTES_PER_LINK = 512


def links(queries: Packed, index: Packed, settings: Settings) -> DataFrame:
    """id, neighbor_id: few links that connect the same documents as all the queries' pairs do.

    Two of each set of twins are enough. Whatever reaches one of the others reaches those two as well, and
    each twin finds its own way to them as a query. Where not every document is a query, none is left out.
    """
    search, capacity = Search(settings.measure, settings.threshold), settings.task_memory // 8 // 64
    twins = 2 if queries is index else 2**30

    def linked(held: pa.Table, blocks: Iterable[pa.Table]) -> list[pa.Table]:
        return stars(reaching(search, held, blocks, capacity, twins), capacity // 2)

    return run_search(queries, index, Task(linked, {}, 400), settings.task_memory)


def links_beside(pairs: Stored, everyone: Packed, scratch: Path | None, settings: Settings) -> DataFrame:
    """The same, from the published pairs. Those lack a pair only if the lists of both its documents are full."""
    memory, spark, ends = settings.task_memory, pairs.frame.sparkSession, pairs.frame.select("id", "neighbor_id")
    if settings.unique_pairs:  # These have lost their ranks, but a full list still leaves k pairs.
        degrees = ends.select(F.explode(F.array("id", "neighbor_id")).alias("id")).groupBy("id").count()
        full = degrees.where(F.col("count") >= settings.last_rank)
    else:
        full = pairs.frame.where(F.col("rank") == settings.last_rank)
    crowded, _ = parted_vectors(everyone, Stored.of(full.select("id"), scratch), scratch, memory)

    listed = pairs.folder.select(*ends.columns).frame(spark, cores_of(spark), ends.schema) if pairs.folder else ends

    def reduced(batches: Batches) -> Iterator[pa.Table]:
        for table in rebatch(batches, memory // 8, _BYTES_PER_LINK // 8):
            yield from stars([table], len(table))

    return map_tables(listed, reduced, ends.schema).union(links(crowded, crowded, settings))


def clusters_of(ids: DataFrame, found: DataFrame, task_memory: int) -> DataFrame:
    """id, cluster_id, size for every id, given the links between them."""
    labels = _labels(keep(found.where(F.col("id") != F.col("neighbor_id"))), task_memory // _BYTES_PER_LINK, 0)
    members = ids.select("id").join(labels, "id", "left").select("id", F.coalesce("label", "id").alias("label"))
    cluster = Window.partitionBy("label")
    return members.select("id", F.min("id").over(cluster).alias("cluster_id"), F.count("*").over(cluster).alias("size"))


def _labels(edges: DataFrame, most_links: int, depth: int) -> DataFrame:
    """id, label: one member's id for each component, by randomised contraction.

    Each id moves to whichever of itself and its neighbours hashes lowest. In expectation that merges a fixed
    share of the ids, whatever the graph's shape, so a chain of n takes O(log n) rounds. What is left fits one task.
    """
    if edges.count() <= most_links:

        def solved(batches: Batches) -> list[pa.Table]:
            return stars(map(pa.table, batches), most_links)

        return map_tables(edges.coalesce(1), solved, edges.schema).toDF("id", "label")
    both_ways = edges.union(edges.select("neighbor_id", "id"))
    own, other = (
        F.struct(F.xxhash64(name, F.lit(depth)).alias("hash"), F.col(name).alias("to")) for name in edges.columns
    )
    moves = keep(both_ways.groupBy("id").agg(F.min(F.least(own, other))["to"].alias("to")))
    moved = edges.join(moves, "id", "inner").join(moves.toDF("neighbor_id", "other_to"), "neighbor_id", "inner")
    ends = F.least("to", "other_to").alias("id"), F.greatest("to", "other_to").alias("neighbor_id")
    contracted = keep(moved.where(F.col("to") != F.col("other_to")).select(*ends).distinct())
    later = _labels(contracted, most_links, depth + 1).toDF("to", "label")
    return keep(moves.join(later, "to", "left").select("id", F.coalesce("label", "to").alias("label")))
