"""Each document's exact neighbours."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.kernels.search.neighbors import Search, nearest, reaching
from tfidf_spark.settings import DISTANCES, Settings
from tfidf_spark.stages.blocks import arrange, queries_and_blocks
from tfidf_spark.stages.documents import find_column
from tfidf_spark.stages.frames import Batches, column, map_tables, schema_of
from tfidf_spark.stages.packing import VECTOR, Packed, packed_length
from tfidf_spark.stages.vocabulary import Vocabulary

Task = Callable[[pa.Table, Iterator[pa.Table]], Iterable[pa.Table]]

_BYTES_PER_HIT, _BYTES_PER_SHARED_TERM = 80, 24
_SHARED_TERMS = T.ArrayType(schema_of(index=T.IntegerType(), contribution=T.DoubleType()))


def for_search(kept: DataFrame, settings: Settings) -> Packed:
    """Of packed vectors that are kept, what the search reads."""
    return Packed.of(kept.select("id", *VECTOR, *group_column(kept, settings)).where(packed_length() > 0))


def group_column(vectors: DataFrame, settings: Settings) -> list[Column]:
    """The column `group`, if the search is within groups. It is text, so two corpora need not agree on a type."""
    if not settings.within:
        return []
    _, group, kind = find_column(vectors, settings.within.replace(".", "_"), "--within")
    is_nested = isinstance(kind, T.ArrayType | T.MapType | T.StructType)
    return [(F.to_json(group) if is_nested else group.cast("string")).alias("group")]


def top_k_pairs(queries: Packed, index: Packed, settings: Settings, is_one_corpus: bool = True) -> DataFrame:
    """id, neighbor_id, rank, score and, to explain them, shared_terms by index."""
    search = Search(settings.measure, settings.threshold, is_one_corpus, settings.explain)
    explained = {"shared_terms": _SHARED_TERMS} if settings.explain else {}
    terms = min(settings.explain, queries.entries // max(queries.rows, 1))
    hit_bytes, k = _BYTES_PER_HIT + _BYTES_PER_SHARED_TERM * terms, settings.top_k
    if isinstance(k, int) and (k < index.rows or index.rows <= 1000):
        most = max(1, min(k, index.rows))
        columns = {"rank": T.IntegerType(), "score": T.DoubleType(), **explained}
        return run_search(
            queries,
            index,
            lambda held, blocks: nearest(search, held, blocks, most),
            columns,
            (most + 1) * hit_bytes,
            settings,
        )
    # No list can be cut short, so pairs leave each task as they are found, and memory does not follow k.
    capacity = settings.task_memory // 8 // hit_bytes + 1
    columns = {"score": T.DoubleType(), **explained}
    found = run_search(
        queries, index, lambda held, blocks: reaching(search, held, blocks, capacity), columns, 200, settings
    )
    return ranked(found, settings)


def run_search(
    queries: Packed, index: Packed, task: Task, columns: dict[str, T.DataType], bytes_per_query: int, settings: Settings
) -> DataFrame:
    """What a task gives for its queries and blocks: id, neighbor_id, and these columns."""
    task_memory = settings.task_memory

    def searched(batches: Batches) -> Iterator[pa.Table]:
        held, blocks = queries_and_blocks(batches, task_memory)
        if held is not None:
            yield from task(held, blocks)

    id_type, other_type = queries.frame.schema["id"].dataType, index.frame.schema["id"].dataType
    schema = schema_of(id=id_type, neighbor_id=other_type, **columns)
    frames = arrange(queries, index, bytes_per_query, task_memory)
    return reduce(lambda left, right: left.union(right), [map_tables(frame, searched, schema) for frame in frames])


def ranked(pairs: DataFrame, settings: Settings) -> DataFrame:
    """Each id's best pairs, ranked anew."""
    best_first = F.asc("score") if settings.measure in DISTANCES else F.desc("score")
    rank = F.row_number().over(Window.partitionBy("id").orderBy(best_first, "neighbor_id"))
    rest = [column(name) for name in pairs.columns if name not in ("id", "neighbor_id", "rank")]
    listed = pairs.select("id", "neighbor_id", rank.alias("rank"), *rest)
    return listed.where(F.col("rank") <= min(settings.top_k, 2**31 - 1)) if isinstance(settings.top_k, int) else listed


def finish_pairs(
    pairs: DataFrame, vectors: DataFrame, others: DataFrame, vocabulary: Vocabulary | None, settings: Settings
) -> DataFrame:
    """Pairs as they are published: unique on request, their shared terms named, with both sides' kept columns."""
    if settings.unique_pairs:
        rest = [F.first(name).alias(name) for name in pairs.columns[3:]]  # The same from either side.
        ends = F.least("id", "neighbor_id").alias("id"), F.greatest("id", "neighbor_id").alias("neighbor_id")
        pairs = pairs.groupBy(*ends).agg(F.min("rank").alias("rank"), *rest)
    if settings.explain and vocabulary:
        pairs = _with_named_terms(pairs, vocabulary, settings.task_memory)
    order = pairs.columns
    for side, key, prefix in ((vectors, "id", ""), (others, "neighbor_id", "neighbor_")):
        if kept := [name for name in side.columns if name not in ("id", *VECTOR)]:
            renamed = side.select(F.col("id").alias(key), *(column(name).alias(prefix + name) for name in kept))
            pairs, order = pairs.join(renamed, key, "left"), [*order, *(prefix + name for name in kept)]
    return pairs.select(*map(column, order))


def _with_named_terms(pairs: DataFrame, vocabulary: Vocabulary, task_memory: int) -> DataFrame:
    keys = ["id", "neighbor_id", "rank", "score"]
    entries = pairs.select(*keys, F.posexplode_outer("shared_terms").alias("place", "entry"))
    named = entries.select(*keys, "place", "entry.*").join(
        vocabulary.for_join(task_memory, "index", "term"), "index", "left"
    )
    entry = F.when(F.col("place").isNotNull(), F.struct("place", "term", "contribution"))
    in_order = F.transform(F.sort_array(F.collect_list(entry)), lambda each: each.dropFields("place"))
    return named.groupBy(*keys).agg(in_order.alias("shared_terms"))
