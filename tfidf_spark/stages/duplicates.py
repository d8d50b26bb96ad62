"""Near-duplicates: a document is dropped if and only if an earlier, kept one reaches the threshold with it.

Listing every pair would be quadratic in a set of near-copies. So each round lists only a few earlier duplicates of
each document, decides what it can from those, and drops whatever matches a document that it has kept. That ends a
set of near-copies at once. The few that are left get longer lists. Here a document's id is its position in the order.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, Blocks, Materialized, to_blocks
from tfidf_spark.dataflow.frames import Batches, column, for_join, schema_of, types_of
from tfidf_spark.dataflow.lookup import join_back, rows_among
from tfidf_spark.errors import InputChangedError
from tfidf_spark.kernels.greedy import KEPT, UNDECIDED, decide
from tfidf_spark.kernels.measures import MEASURES
from tfidf_spark.kernels.search.keys import without_loners
from tfidf_spark.kernels.search.neighbors import Search
from tfidf_spark.search.buckets import shared_terms_of, with_shared_terms
from tfidf_spark.settings import Settings
from tfidf_spark.stages.documents import PREFERENCE
from tfidf_spark.stages.groups import searchable
from tfidf_spark.stages.pairs import nearest_pairs
from tfidf_spark.stages.preference import in_order_of_preference

FIRST_LIST, GROWTH = 8, 16
"""The length of a list in the first round, and by how much it is multiplied in each further one."""

_IDS = schema_of(id=T.LongType())


def that_may_pair(vectors: Blocks, shared_terms: int | None, settings: Settings) -> Materialized:
    """The vectors of those documents that share enough with the others to reach the threshold."""
    assert shared_terms is not None
    search = Search(settings.measure, settings.threshold)
    return with_shared_terms(
        vectors.map_tables(partial(without_loners, search, shared_terms)).materialize(), shared_terms
    )


def find_duplicates(vectors: Materialized, settings: Settings) -> Blocks:
    """id, kept_id, score: each dropped document, and the kept one that matches it best."""
    vectors = _that_pair(vectors, settings)
    order, memory = in_order_of_preference(vectors, settings), settings.task_memory
    by_position = _with_ids_replaced(vectors, "id", order, ("id", "position"), memory).materialize()
    everyone = with_shared_terms(searchable([by_position], settings)[0], shared_terms_of(vectors))
    # A later copy fares as the first does, but for being dropped where that is kept.
    firsts = order.map_tables(lambda table: pa.table({"id": table["position"].filter(table["is_first"])}), _IDS)
    kept_ids = _kept_ids(rows_among(everyone, firsts.materialize(), "id", memory), order.rows, settings)
    kept, dropped = (rows_among(everyone, kept_ids, "id", memory, is_kept).materialize() for is_kept in (True, False))
    matches = nearest_pairs(dropped, kept, replace(settings, top_k=1), is_one_corpus=True)
    for name in ("id", "neighbor_id"):
        matches = _with_ids_replaced(matches, name, order, ("position", "id"), memory)
    id_type, names = order.schema["id"].dataType, ["id", "neighbor_id", "score"]
    schema = schema_of(id=id_type, kept_id=id_type, score=T.DoubleType())
    return matches.map_tables(lambda table: table.select(names).rename_columns(schema.names), schema)


def _that_pair(vectors: Materialized, settings: Settings) -> Materialized:
    """Most documents that may have a duplicate have none. One quick search spares them all the later steps."""
    if not MEASURES[settings.measure].is_symmetric:
        return vectors
    everyone = with_shared_terms(searchable([vectors], settings)[0], shared_terms_of(vectors))
    nearest = nearest_pairs(everyone, everyone, replace(settings, top_k=1), is_one_corpus=True)
    return rows_among(vectors, _ids(nearest), "id", settings.task_memory).materialize()


def _kept_ids(vectors: Blocks, documents: int, settings: Settings) -> Materialized:
    schema, memory = T.StructType([*vectors.schema, T.StructField("before", T.LongType())]), settings.task_memory
    pending = vectors.map_tables(lambda table: table.append_column("before", table["id"]), schema).materialize()
    kept_ids, length = [], FIRST_LIST
    while True:
        lists = nearest_pairs(pending, pending, replace(settings, top_k=length), is_one_corpus=True)
        not_kept = _verdicts(lists, length, documents)
        kept = rows_among(pending, not_kept, "id", memory, is_wanted=False)
        kept = kept.materialize() if not_kept.tallies["undecided"] else kept
        kept_ids.append(_ids(kept))
        if not not_kept.tallies["undecided"]:
            return reduce(Materialized.followed_by, kept_ids)
        undecided_ids = _ids(not_kept.map_tables(lambda table: table.filter(pc.field("verdict") == UNDECIDED)))
        undecided = rows_among(pending, undecided_ids, "id", memory).materialize()
        matched = nearest_pairs(undecided, kept.materialize(), replace(settings, top_k=1), is_one_corpus=True)
        pending = rows_among(undecided, _ids(matched), "id", memory, is_wanted=False).materialize()
        length *= GROWTH


def _verdicts(lists: Blocks, length: int, documents: int) -> Materialized:
    """id, verdict for those that are not kept. The pairs stream through one task, which holds a byte a document."""

    def decided(batches: Batches) -> Iterator[Block]:
        verdicts = np.full(documents, KEPT, np.int8)
        for batch in batches:
            later, earlier, ends_full_list = map(np.array, batch.columns)
            decide(later, earlier, ends_full_list, verdicts)
        ids = np.flatnonzero(verdicts != KEPT)
        tallies = {"undecided": int((verdicts == UNDECIDED).sum())}
        yield Block(pa.table({"id": ids, "verdict": verdicts[ids]}), tallies=tallies)

    pairs = lists.to_rows("id", "neighbor_id", "rank").withColumn("rank", F.col("rank") == length)
    in_order = pairs.repartition(1).sortWithinPartitions("id")
    return to_blocks(in_order, decided, schema_of(id=T.LongType(), verdict=T.ByteType())).materialize()


def _ids(rows: Blocks) -> Materialized:
    return rows.map_tables(lambda table: table.select(["id"]), schema_of(**types_of(rows.schema, "id"))).materialize()


def _with_ids_replaced(rows: Blocks, name: str, order: Materialized, change: tuple[str, str], memory: int) -> Blocks:
    """Rows with ids turned into positions or back, and without the preference, which the positions now stand for."""
    (old, new), names = change, [each for each in rows.schema.names if each != PREFERENCE]

    def replaced(block: Block, found: pa.Table) -> Block:
        return Block(block.table.select(names).set_column(names.index(name), name, found[new]))

    schema = schema_of(**types_of(rows.schema, *names) | {name: order.schema[new].dataType})
    return join_back(rows, itemgetter(name), order, old, replaced, schema, memory, [new])


def kept_rows(rows: DataFrame, duplicates: Materialized, documents: int, task_memory: int) -> Materialized:
    """The rows that were not dropped. Their last column is the id, and is left out."""
    *names, key = rows.columns
    dropped = for_join(duplicates.to_rows("id").toDF(key), task_memory)
    kept = to_blocks(rows.join(dropped, key, "left_anti").select(*map(column, names))).materialize()
    if kept.rows + duplicates.rows != documents:
        raise InputChangedError
    return kept
