"""Duplicate clusters: the connected components of all pairs that reach the threshold."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from tfidf_spark.dataflow.blocks import Block, Materialized
from tfidf_spark.dataflow.frames import Batches, map_tables, schema_of, types_of
from tfidf_spark.dataflow.lookup import rows_among
from tfidf_spark.dataflow.session import materialize
from tfidf_spark.dataflow.shuffle import tables_of
from tfidf_spark.kernels.arrays import rebatch
from tfidf_spark.kernels.components import stars
from tfidf_spark.kernels.search.neighbors import Search, reaching
from tfidf_spark.search.buckets import exact_search
from tfidf_spark.search.tasks import Finder
from tfidf_spark.settings import Settings

_BYTES_PER_LINK = 512


def links(queries: Materialized, index: Materialized, settings: Settings) -> DataFrame:
    """id, neighbor_id: few links that connect what these pairs do, provided that each is searched from both ends.

    The first two of each set of twins are enough, which keeps copies linear. If a misses b, it finds an earlier twin
    of b, and b finds a or an earlier twin of a. Those two are a pair as well, so by induction a and b are connected.
    """
    search, capacity = Search(settings.measure, settings.threshold), settings.task_memory // _BYTES_PER_LINK

    def linked(held: pa.Table, segments: Iterable[pa.Table]) -> list[pa.Table]:
        return stars(reaching(search, held, segments, capacity, max_duplicates=2), capacity // 2)

    finder = Finder(linked, {}, 400, f"links {search}")
    return exact_search(queries, index, search, finder, 2, settings.task_memory).pairs.to_rows()


def links_from_pairs(pairs: Materialized, everyone: Materialized, settings: Settings) -> DataFrame:
    """The same for one corpus, given its ranked pairs. Those lack a pair only if both its documents' lists are full."""
    memory, is_last = settings.task_memory, pc.field("rank") == settings.last_rank

    def reduced(blocks: Iterator[Block]) -> Iterator[Block]:
        for table in rebatch(tables_of(blocks), memory // 8, _BYTES_PER_LINK // 8):
            yield from map(Block, stars([table], len(table)))

    ids, ends = (schema_of(**types_of(pairs.schema, *names)) for names in (["id"], ["id", "neighbor_id"]))
    full_lists = pairs.map_tables(lambda table: table.filter(is_last).select(["id"]), ids).materialize()
    crowded = rows_among(everyone, full_lists, "id", memory).materialize()
    return pairs.map(reduced, ends).to_rows().union(links(crowded, crowded, settings))


def clusters_of(ids: DataFrame, found: DataFrame, task_memory: int) -> DataFrame:
    """id, cluster_id, size for every id, given the links between them."""
    labels = _labels(materialize(found.where(F.col("id") != F.col("neighbor_id"))), task_memory // _BYTES_PER_LINK, 0)
    cluster = Window.partitionBy("label")
    sized = labels.select("id", F.min("id").over(cluster).alias("least"), F.count("*").over(cluster).alias("size"))
    cluster_id, size = F.coalesce("least", "id"), F.coalesce("size", F.lit(1))
    return ids.join(materialize(sized), "id", "left").select("id", cluster_id.alias("cluster_id"), size.alias("size"))


def _labels(edges: DataFrame, most_links: int, depth: int) -> DataFrame:
    """id, label: the id of one member for each component, by randomised contraction.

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
    moves = materialize(both_ways.groupBy("id").agg(F.min(F.least(own, other))["to"].alias("to")))
    moved = edges.join(moves, "id", "inner").join(moves.toDF("neighbor_id", "other_to"), "neighbor_id", "inner")
    ends = F.least("to", "other_to").alias("id"), F.greatest("to", "other_to").alias("neighbor_id")
    contracted = materialize(moved.where(F.col("to") != F.col("other_to")).select(*ends).distinct())
    later = _labels(contracted, most_links, depth + 1).toDF("to", "label")
    return materialize(moves.join(later, "to", "left").select("id", F.coalesce("label", "to").alias("label")))
