"""Bring an earlier run's pairs and clusters up to date, without scoring old documents against old again."""

from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tfidf_spark.settings import Settings
from tfidf_spark.stages.clusters import links
from tfidf_spark.stages.frames import cores_of, fits_broadcast, for_join, keep, tasks_for, union_of
from tfidf_spark.stages.packing import Packed
from tfidf_spark.stages.pairs import for_search, pair_task, ranked
from tfidf_spark.stages.stored import Stored, among, fits_task, parted, without
from tfidf_spark.stages.tasks import both_ways, run_search

_PAIRS_PER_FILE = (200_000, 4_000_000)  # The least worth a task, and the most.


@dataclass(frozen=True)
class Change:
    """How the documents differ from those of the earlier run."""

    added: DataFrame  # The packed vectors of new and replacing documents, kept.
    gone: Stored  # The ids of old documents that were removed or replaced.
    scratch: Path | None  # A folder for intermediate results, if all tasks run on this machine.


def find_candidates(earlier: Stored, change: Change, everyone: Packed, settings: Settings) -> tuple[Stored, Stored]:
    """The pairs that may enter a list, unranked, and the ids of all the lists that may change. Both have repeats.

    New documents search afresh among all, as do old ones whose full list lost a member. In the same pass, each
    document searches among the new ones, for a score that reaches the last on its list: its floor.
    """
    memory, asking = settings.task_memory, for_search(change.added, settings).withColumn("is_new", F.lit(True))
    floors = earlier.frame.where(F.col("rank") == settings.last_rank).select("id", F.col("score").alias("floor"))
    if change.gone.rows:
        gone = change.gone.ids(memory)
        floors = without(floors, gone)
        shortened = keep(among(earlier.frame, gone, "neighbor_id").select("id"))
        bereft = for_join(keep(among(floors, for_join(shortened, memory)).select("id")), memory)
        asking = asking.union(among(everyone.frame, bereft).withColumn("is_new", F.lit(False)))
    afresh = Stored.of(asking, change.scratch)
    queries = Packed.of(afresh.frame, afresh.folder)

    task = both_ways(pair_task(everyone, everyone, settings), memory)
    found = run_search(queries, _with_floors(queries, everyone, floors, earlier, settings), task, memory)
    candidates = Stored.of(found, change.scratch)
    if not change.gone.rows:
        return candidates, candidates
    return candidates, Stored.of(union_of([candidates.frame.select("id"), shortened, gone]), change.scratch)


def _with_floors(queries: Packed, everyone: Packed, floors: DataFrame, earlier: Stored, settings: Settings) -> Packed:
    """Each document with its floor, if it has one. One that searches afresh may have any."""
    memory, pairs, is_last = settings.task_memory, earlier.folder, pc.field("rank") == settings.last_rank
    if queries.folder and everyone.folder and pairs and fits_task(everyone.rows, memory):

        def lookup() -> pa.Table:
            return pairs.read(["id", "score"], is_last).rename_columns(["id", "floor"])

        return replace(everyone, folder=replace(everyone.folder, lookup=lookup))
    joined = everyone.frame.join(for_join(floors, memory, everyone.rows), "id", "left")
    # Each task that reads these rows would repeat the join, which only a broadcast makes cheap.
    return replace(everyone, frame=joined if fits_broadcast(everyone.rows, memory) else keep(joined), folder=None)


def merged_pairs(
    earlier: Stored, candidates: DataFrame, touched: Stored, change: Change, settings: Settings
) -> list[DataFrame]:
    """Each document's best pairs, in two parts: the lists that nothing touched, as they are, and the others."""
    memory = settings.task_memory
    tasks = tasks_for(earlier.rows, *_PAIRS_PER_FILE, cores_of(candidates.sparkSession))
    standing, untouched = parted(earlier, touched, tasks, memory)
    if change.gone.rows:
        gone = change.gone.ids(memory)
        standing = without(without(standing, gone), gone, "neighbor_id")
    return [untouched, ranked(standing.unionByName(candidates), settings, has_repeats=True)]


def updated_links(earlier: DataFrame, change: Change, everyone: Packed, settings: Settings) -> DataFrame:
    """Links for the clusters. An old cluster that lost a member may have fallen apart, so it is searched again."""
    broken = among(earlier, change.gone.ids(settings.task_memory)).select(F.col("cluster_id").alias("id"))
    intact = without(earlier, broken, "cluster_id")
    asking, settled = (Packed.of(keep(without(everyone.frame, intact))), Packed.of(keep(among(everyone.frame, intact))))
    found = links(asking, asking, settings).union(links(asking, settled, settings))
    return found.union(intact.select("id", "cluster_id"))
