"""Bring an earlier run's pairs and clusters up to date, without scoring old documents against old again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tfidf_spark.kernels.search.lists import merged_lists
from tfidf_spark.kernels.search.neighbors import Search
from tfidf_spark.settings import Settings
from tfidf_spark.stages.clusters import links
from tfidf_spark.stages.folders import Folder
from tfidf_spark.stages.frames import cores_of, fits_broadcast, for_join, frame_from_tasks, keep, tasks_for, union_of
from tfidf_spark.stages.packing import VECTOR, Packed, searchable
from tfidf_spark.stages.pairs import for_search, pair_task, ranked
from tfidf_spark.stages.stored import Stored, among, fits_task, parted, parted_vectors, without
from tfidf_spark.stages.tasks import both_ways, run_search

_PAIRS_PER_FILE = (200_000, 4_000_000)  # The least worth a task, and the most.


@dataclass(frozen=True)
class Change:
    """How the documents differ from those of the earlier run."""

    added: Stored  # The packed vectors of new and replacing documents.
    entries: int  # They have at most so many weights.
    gone: Stored  # The ids of old documents that were removed or replaced.
    scratch: Path | None  # A folder for intermediate results, if all tasks run on this machine.


def find_candidates(earlier: Stored, change: Change, everyone: Packed, settings: Settings) -> tuple[Stored, Stored]:
    """The pairs that may enter a list, unranked, and the ids of all the lists that may change. Both have repeats.

    New documents search afresh among all, as do old ones whose full list lost a member. In the same pass, each
    document searches among the new ones, for a score that reaches the last on its list: its floor.
    """
    memory, added = settings.task_memory, change.added
    folder = added.folder.select("id", *VECTOR).then(searchable) if added.folder and everyone.folder else None
    queries = Packed(for_search(added.frame, settings), added.rows, change.entries, folder)
    if change.gone.rows:
        gone = change.gone.ids(memory)
        shortened = keep(among(earlier.frame, gone, "neighbor_id").select("id"))
        bereft = among(without(_floors(earlier, settings), gone), for_join(shortened, memory)).select("id")
        old, _ = parted_vectors(everyone, Stored.of(bereft, change.scratch), change.scratch, memory)
        sides = queries.frame.withColumn("is_new", F.lit(True)), old.frame.withColumn("is_new", F.lit(False))
        afresh = Stored.of(union_of(sides), change.scratch)
        queries = Packed.of(afresh.frame, afresh.folder)

    task = both_ways(pair_task(everyone, everyone, settings), memory)
    found = run_search(queries, _with_floors(everyone, earlier, queries, settings), task, memory)
    candidates = Stored.of(found, change.scratch)
    if not change.gone.rows:
        return candidates, candidates
    return candidates, Stored.of(union_of([candidates.frame.select("id"), shortened, gone]), change.scratch)


def _floors(earlier: Stored, settings: Settings) -> DataFrame:
    return earlier.frame.where(F.col("rank") == settings.last_rank).select("id", F.col("score").alias("floor"))


def _with_floors(everyone: Packed, earlier: Stored, queries: Packed, settings: Settings) -> Packed:
    """Each document with its floor, if it has one. One that searches afresh may have any."""
    memory, pairs, is_last = settings.task_memory, earlier.folder, pc.field("rank") == settings.last_rank
    if queries.folder and everyone.folder and pairs and fits_task(everyone.rows, memory):

        def lookup() -> pa.Table:
            return pairs.read(["id", "score"], is_last).rename_columns(["id", "floor"])

        return replace(everyone, folder=replace(everyone.folder, lookup=lookup))
    full_lists = earlier.rows // settings.last_rank  # At most.
    joined = everyone.frame.join(for_join(_floors(earlier, settings), memory, full_lists), "id", "left")
    # Each task that reads these rows would repeat the join, which only a broadcast makes cheap.
    return replace(everyone, frame=joined if fits_broadcast(full_lists, memory) else keep(joined), folder=None)


def merged_pairs(
    earlier: Stored,
    found: Stored,
    touched: Stored,
    change: Change,
    finish: Callable[[DataFrame], DataFrame],
    settings: Settings,
) -> list[DataFrame]:
    """Each document's best pairs, in two parts: the lists that may change, and the others as they are."""
    memory, spark = settings.task_memory, earlier.frame.sparkSession
    tasks = tasks_for(earlier.rows, *_PAIRS_PER_FILE, cores_of(spark))
    standing, untouched = (part.frame for part in parted(earlier, touched, tasks, memory))
    rows = min(touched.rows * settings.last_rank, earlier.rows) + found.rows
    folders = [table.folder for table in (earlier, found, touched, change.gone) if table.folder]
    if len(folders) == 4 and not (settings.carried or settings.explain) and fits_task(rows, memory):
        sign, k = Search(settings.measure).sign, settings.last_rank
        changed = frame_from_tasks(spark, lambda _: [merged_lists(_both(*folders), sign, k)], 1, earlier.frame.schema)
        return [changed, untouched]
    if change.gone.rows:
        gone = change.gone.ids(memory)
        standing = without(without(standing, gone), gone, "neighbor_id")
    candidates = finish(found.frame.withColumn("rank", F.lit(0)))
    return [ranked(standing.unionByName(candidates), settings, has_repeats=True), untouched]


def _both(earlier: Folder, found: Folder, touched: Folder, gone: Folder) -> pa.Table:
    """The pairs of the touched lists that still stand, and the candidates."""
    columns, lost = ["id", "neighbor_id", "score"], pc.unique(gone.read(["id"])["id"])
    standing = earlier.read(columns, pc.field("id").isin(pc.unique(touched.read(["id"])["id"])))
    standing = standing.filter(~pc.field("id").isin(lost) & ~pc.field("neighbor_id").isin(lost))
    return pa.concat_tables([standing, found.read(columns)]).combine_chunks()


def updated_links(earlier: DataFrame, change: Change, everyone: Packed, settings: Settings) -> DataFrame:
    """Links for the clusters. An old cluster that lost a member may have fallen apart, so it is searched again."""
    memory = settings.task_memory
    broken = among(earlier, change.gone.ids(memory)).select(F.col("cluster_id").alias("id"))
    broken = for_join(broken, memory, change.gone.rows)
    unsettled = among(earlier, broken, "cluster_id").select("id").union(change.added.frame.select("id"))
    asking, settled = parted_vectors(everyone, Stored.of(unsettled, change.scratch), change.scratch, memory)
    settled = settled if settled.folder else replace(settled, frame=keep(settled.frame))
    found = links(asking, asking, settings).union(links(asking, settled, settings))
    return found.union(without(earlier, broken, "cluster_id").select("id", "cluster_id"))
