"""Each document's exact neighbours."""

from functools import partial

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.kernels.search.neighbors import Search, nearest, reaching
from tfidf_spark.settings import DISTANCES, Settings
from tfidf_spark.stages.documents import find_column
from tfidf_spark.stages.frames import column, schema_of
from tfidf_spark.stages.packing import VECTOR, Packed, packed_length
from tfidf_spark.stages.reasons import with_named_terms
from tfidf_spark.stages.tasks import Task, run_search
from tfidf_spark.stages.vocabulary import Vocabulary

_BYTES_PER_HIT, _BYTES_PER_SHARED_TERM = 80, 24
_SHARED_TERMS = T.ArrayType(schema_of(index=T.IntegerType(), contribution=T.DoubleType()))


def for_search(kept: DataFrame, settings: Settings) -> DataFrame:
    """Of packed vectors that are kept, what the search reads."""
    return kept.select("id", *VECTOR, *group_column(kept, settings)).where(packed_length() > 0)


def group_column(vectors: DataFrame, settings: Settings) -> list[Column]:
    """The column `group`, if the search is within groups. It is text, so two corpora need not agree on a type."""
    if not settings.within:
        return []
    _, group, kind = find_column(vectors, settings.within.replace(".", "_"), "--within")
    is_nested = isinstance(kind, T.ArrayType | T.MapType | T.StructType)
    return [(F.to_json(group) if is_nested else group.cast("string")).alias("group")]


def top_k_pairs(queries: Packed, index: Packed, settings: Settings, is_one_corpus: bool = True) -> DataFrame:
    """id, neighbor_id, rank, score and, to explain them, shared_terms by index."""
    found = run_search(queries, index, pair_task(queries, index, settings, is_one_corpus), settings.task_memory)
    return found if "rank" in found.columns else ranked(found, settings)


def pair_task(queries: Packed, index: Packed, settings: Settings, is_one_corpus: bool = True) -> Task:
    """The task that finds these queries' pairs. It ranks them if it can hold whole lists."""
    search = Search(settings.measure, settings.threshold, is_one_corpus, settings.explain)
    columns = {"score": T.DoubleType(), **({"shared_terms": _SHARED_TERMS} if settings.explain else {})}
    terms = min(settings.explain, queries.entries // max(queries.rows, 1))
    hit_bytes, k = _BYTES_PER_HIT + _BYTES_PER_SHARED_TERM * terms, settings.top_k
    if isinstance(k, int) and (k < index.rows or index.rows <= 1000):
        most = max(1, min(k, index.rows))
        return Task(partial(nearest, search, k=most), {"rank": T.IntegerType(), **columns}, (most + 1) * hit_bytes)
    # No list can be cut short, so pairs leave each task as they are found, and memory does not follow k.
    return Task(partial(reaching, search, capacity=settings.task_memory // 8 // hit_bytes + 1), columns, 200)


def ranked(pairs: DataFrame, settings: Settings, has_repeats: bool = False) -> DataFrame:
    """Each id's best pairs, ranked anew."""
    best_first = F.asc("score") if settings.measure in DISTANCES else F.desc("score")
    lists = Window.partitionBy("id").orderBy(best_first, "neighbor_id")
    rank = F.row_number().over(lists)
    if has_repeats:  # Only the repeats of a pair tie, and just the first of them has the rank of its row.
        rank = F.when(rank == F.rank().over(lists), F.dense_rank().over(lists))
    rest = [column(name) for name in pairs.columns if name not in ("id", "neighbor_id", "rank")]
    return pairs.select("id", "neighbor_id", rank.alias("rank"), *rest).where(F.col("rank") <= settings.last_rank)


def finish_pairs(
    pairs: DataFrame, vectors: DataFrame, others: DataFrame, vocabulary: Vocabulary | None, settings: Settings
) -> DataFrame:
    """Pairs as they are published: unique on request, their shared terms named, with both sides' kept columns."""
    if settings.unique_pairs:
        rest = [F.first(name).alias(name) for name in pairs.columns[3:]]  # The same from either side.
        ends = F.least("id", "neighbor_id").alias("id"), F.greatest("id", "neighbor_id").alias("neighbor_id")
        pairs = pairs.groupBy(*ends).agg(F.min("rank").alias("rank"), *rest)
    if settings.explain and vocabulary:
        pairs = with_named_terms(pairs, vocabulary, settings.task_memory)
    order = pairs.columns
    for side, key, prefix in ((vectors, "id", ""), (others, "neighbor_id", "neighbor_")):
        if kept := [name for name in side.columns if name not in ("id", *VECTOR)]:
            renamed = side.select(F.col("id").alias(key), *(column(name).alias(prefix + name) for name in kept))
            pairs, order = pairs.join(renamed, key, "left"), [*order, *(prefix + name for name in kept)]
    return pairs if order == pairs.columns else pairs.select(*map(column, order))
