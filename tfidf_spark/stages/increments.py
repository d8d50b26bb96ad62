"""Bring an earlier run's pairs and clusters up to date, without scoring old documents against old again."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tfidf_spark.settings import Settings
from tfidf_spark.stages.clusters import links
from tfidf_spark.stages.frames import column, keep, keep_for_join
from tfidf_spark.stages.packing import Packed
from tfidf_spark.stages.pairs import finish_pairs, for_search, ranked, top_k_pairs
from tfidf_spark.stages.vocabulary import Vocabulary


@dataclass(frozen=True)
class Change:
    """How the documents differ from those of the earlier run."""

    added: DataFrame  # The packed vectors of new and replacing documents, kept.
    gone: DataFrame  # The ids of old documents that were removed or replaced.


def among(frame: DataFrame, ids: DataFrame, key: str = "id", how: str = "left_semi") -> DataFrame:
    """The rows whose key is one of these ids."""
    return frame.join(ids.select(F.col("id").alias(key)), key, how).select(*map(column, frame.columns))


def without(frame: DataFrame, ids: DataFrame, key: str = "id") -> DataFrame:
    """The rows whose key is not one of these ids."""
    return among(frame, ids, key, "left_anti")


def new_pairs(
    earlier: DataFrame, change: Change, vectors: DataFrame, everyone: Packed, vocabulary: Vocabulary, settings: Settings
) -> tuple[DataFrame, DataFrame]:
    """The earlier pairs that still stand as candidates, and the new candidates.

    New documents search among all, as do old ones whose full list lost a member. The other old documents
    search only among the new ones, for a score that reaches the last on their list.
    """
    standing = without(earlier, change.gone)
    is_last = F.col("rank") == (min(settings.top_k, 2**31 - 1) if isinstance(settings.top_k, int) else -1)
    floors = keep_for_join(standing.where(is_last).select("id", F.col("score").alias("floor")), settings.task_memory)
    bereft = among(floors, among(standing, change.gone, "neighbor_id")).select("id")
    afresh = keep_for_join(bereft.union(change.added.select("id")), settings.task_memory)

    asking = Packed.of(keep(among(everyone.frame, afresh)))
    waiting = Packed.of(keep(without(everyone.frame, afresh).join(floors, "id", "left")))
    found = top_k_pairs(asking, everyone, settings).union(
        top_k_pairs(waiting, for_search(change.added, settings), settings)
    )
    candidates = keep(finish_pairs(found, vectors, vectors, vocabulary, settings))
    return without(without(standing, afresh), change.gone, "neighbor_id"), candidates


def merged_pairs(standing: DataFrame, candidates: DataFrame, settings: Settings) -> DataFrame:
    """Each document's best pairs of both."""
    return ranked(standing.unionByName(candidates), settings)


def updated_links(earlier: DataFrame, change: Change, everyone: Packed, settings: Settings) -> DataFrame:
    """Links for the clusters. An old cluster that lost a member may have fallen apart, so it is searched again."""
    broken = among(earlier, change.gone).select(F.col("cluster_id").alias("id"))
    intact = without(earlier, broken, "cluster_id")
    asking, settled = (Packed.of(keep(without(everyone.frame, intact))), Packed.of(keep(among(everyone.frame, intact))))
    found = links(asking, asking, settings).union(links(asking, settled, settings))
    return found.union(intact.select("id", "cluster_id"))
