"""Each document's exact neighbours."""

from functools import partial

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, Blocks, Materialized, to_blocks
from tfidf_spark.dataflow.frames import column, schema_of, types_of
from tfidf_spark.dataflow.lookup import join_back
from tfidf_spark.kernels.arrays import as_array, offsets_of, to_lists
from tfidf_spark.kernels.search.neighbors import Search, nearest, reaching
from tfidf_spark.search.buckets import exact_search
from tfidf_spark.search.merging import merged
from tfidf_spark.search.plan import BYTES_PER_WEIGHT
from tfidf_spark.search.routing import Routing, search_in_buckets
from tfidf_spark.search.tasks import Finder
from tfidf_spark.settings import Settings
from tfidf_spark.stages.matching import one_to_one
from tfidf_spark.stages.vectors import carried_columns
from tfidf_spark.stages.vocabulary import Vocabulary

_BYTES_PER_HIT, _BYTES_PER_SHARED_TERM = 80, 24
_SHARED_INDICES = T.ArrayType(schema_of(index=T.IntegerType(), contribution=T.DoubleType()))
_SHARED_TERMS = T.ArrayType(schema_of(term=T.StringType(), contribution=T.DoubleType()))


def nearest_pairs(
    queries: Materialized, index: Materialized, settings: Settings, is_one_corpus: bool, routing: Routing | None = None
) -> Blocks:
    """id, neighbor_id, rank, score and perhaps shared_terms, by index: each query's neighbours.

    They are exact, unless a routing says which documents meet.
    """
    search, memory = Search(settings.measure, settings.threshold, is_one_corpus, settings.explain), settings.task_memory
    finder = _finder(search, queries, index, settings)
    if routing:
        found = search_in_buckets(queries, index, routing, finder, memory)
    else:
        found = exact_search(queries, index, search, finder, copies_wanted(settings), memory)
    if "rank" in finder.columns and not found.needs_merge:
        return found.pairs
    return merged(found.pairs, settings.last_rank, settings.is_distance, memory, found.size)


def copies_wanted(settings: Settings) -> int | None:
    """How many copies of one vector can matter to a list. A document may find itself."""
    return None if settings.top_k == "all" else settings.last_rank + 1


def _finder(search: Search, queries: Materialized, index: Materialized, settings: Settings) -> Finder:
    """A kernel whose pairs include each query's best. They have a `rank`, and are no more, if it holds whole lists."""
    columns = score_columns(settings)
    terms = min(settings.explain, queries.size // BYTES_PER_WEIGHT // max(queries.rows, 1))
    hit_bytes, k = _BYTES_PER_HIT + _BYTES_PER_SHARED_TERM * terms, settings.top_k
    if isinstance(k, int) and (k < index.rows or index.rows <= 1000):
        most = max(1, min(k, index.rows))
        run, columns = partial(nearest, search, k=most), {"rank": T.IntegerType(), **columns}
        return Finder(run, columns, (most + 1) * hit_bytes, f"{most} {search}", search.threshold is None)
    # No list can be cut short, so pairs leave each task as they are found, and memory does not follow k.
    capacity = settings.task_memory // 8 // hit_bytes + 1
    return Finder(partial(reaching, search, capacity=capacity), columns, 200, f"all {search}")


def score_columns(settings: Settings) -> dict[str, T.DataType]:
    """What the kernels say of a pair."""
    return {"score": T.DoubleType(), **({"shared_terms": _SHARED_INDICES} if settings.explain else {})}


def with_named_terms(pairs: Blocks, vocabulary: Vocabulary | None, task_memory: int) -> Blocks:
    """The search knows shared terms by their index, and the output by their name."""
    if vocabulary is None or "shared_terms" not in pairs.schema.names:
        return pairs

    def indices(table: pa.Table) -> pa.Array:
        return as_array(table["shared_terms"]).flatten().field("index")

    def named(block: Block, known: pa.Table) -> Block:
        lists = as_array(block.table["shared_terms"])
        columns = {"term": as_array(known["term"]), "contribution": lists.flatten().field("contribution")}
        entries = pa.StructArray.from_arrays(list(columns.values()), list(columns))
        terms = to_lists(offsets_of(lists.value_lengths().to_numpy()), entries)
        return Block(block.table.drop_columns("shared_terms").append_column("shared_terms", terms))

    schema = schema_of(**types_of(pairs.schema, *pairs.schema.names) | {"shared_terms": _SHARED_TERMS})
    return join_back(pairs, indices, vocabulary.blocks, "index", named, schema, task_memory, ["term"])


def ranked(pairs: DataFrame, settings: Settings) -> DataFrame:
    """Each id's best pairs, ranked anew."""
    rank = F.row_number().over(Window.partitionBy("id").orderBy(_best_first(settings), "neighbor_id"))
    rest = [column(name) for name in pairs.columns if name not in ("id", "neighbor_id", "rank")]
    return pairs.select("id", "neighbor_id", rank.alias("rank"), *rest).where(F.col("rank") <= settings.last_rank)


def _best_first(settings: Settings) -> Column:
    return F.asc("score") if settings.is_distance else F.desc("score")


def finished_pairs(pairs: Blocks, corpora: list[Materialized], settings: Settings) -> Blocks:
    """Pairs as they are published: one to one or unique on request, and with both sides' carried columns."""
    if settings.one_to_one:
        pairs = one_to_one(pairs, corpora, _best_first(settings), settings.task_memory)
    if not settings.unique_pairs and not any(carried_columns(vectors.schema) for vectors in corpora):
        return pairs
    rows = _unique(pairs.to_rows()) if settings.unique_pairs else pairs.to_rows()
    return to_blocks(with_carried_columns(rows, corpora))


def _unique(pairs: DataFrame) -> DataFrame:
    rest = [F.first(name).alias(name) for name in pairs.columns[3:]]  # These are the same from either side.
    ends = F.least("id", "neighbor_id").alias("id"), F.greatest("id", "neighbor_id").alias("neighbor_id")
    return pairs.groupBy(*ends).agg(F.min("rank").alias("rank"), *rest)


def with_carried_columns(pairs: DataFrame, corpora: list[Materialized]) -> DataFrame:
    """These columns may be of any size, so they go round the search, and Spark joins them on."""
    order = pairs.columns
    for vectors, key, prefix in ((corpora[0], "id", ""), (corpora[-1], "neighbor_id", "neighbor_")):
        if carried := carried_columns(vectors.schema):
            names = [prefix + name for name in carried]
            pairs, order = pairs.join(vectors.to_rows("id", *carried).toDF(key, *names), key, "left"), order + names
    return pairs.select(*map(column, order))
