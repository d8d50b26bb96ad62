"""Bring an earlier run's tables up to date, without scoring its documents against each other again."""

from dataclasses import dataclass, replace
from operator import itemgetter

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, Blocks, Materialized, to_blocks, union_of_blocks
from tfidf_spark.dataflow.frames import among, column, for_join, quoted, without
from tfidf_spark.dataflow.lookup import join_back, rows_among
from tfidf_spark.dataflow.session import materialize
from tfidf_spark.errors import InputError
from tfidf_spark.settings import Settings
from tfidf_spark.stages.clusters import links
from tfidf_spark.stages.pairs import nearest_pairs, ranked, with_carried_columns, with_named_terms
from tfidf_spark.stages.vectors import carried_columns, vector_blocks
from tfidf_spark.stages.vocabulary import Vocabulary, no_documents


@dataclass(frozen=True)
class Change:
    """How the documents differ from those of the earlier run."""

    vectors: Materialized  # These are all the documents as they are now.
    added: DataFrame  # This has the ids of new and replacing documents.
    gone: DataFrame  # This has the ids of old documents that were removed or replaced.
    counts: dict[str, int]


def find_change(earlier: DataFrame, batch: Materialized, removed: DataFrame | None, settings: Settings) -> Change:
    """Apply a batch of vectors, and some ids to remove (as text), to the earlier vectors."""
    batch = _conformed(batch, earlier.schema)
    if settings.sync:
        return _difference(earlier, batch, settings)
    added = materialize(batch.to_rows("id"))
    # The parts of a split document go together, since its new text may have fewer.
    source = F.regexp_replace("id", "#[0-9]+$", "") if settings.split else F.col("id").cast("string")
    old, named = earlier.select("id", source.alias("source")), added.select(source.alias("id"))
    counts = {"added": batch.rows}
    if removed is not None:
        removed = materialize(removed)
        counts["not_found_to_remove"] = without(removed, old.select(F.col("source").alias("id"))).count()
        named = named.union(removed)
    gone = _for_join(among(old, for_join(named, settings.task_memory), "source").select("id"), settings)
    vectors = vector_blocks(without(earlier, gone)).followed_by(batch)
    return Change(replace(vectors, schema=batch.schema), added, gone, counts | {"replaced_or_removed": gone.count()})


def _difference(earlier: DataFrame, everyone: Materialized, settings: Settings) -> Change:
    """The change that leads to these vectors. A document is the same if its vector and its carried columns are."""
    if not everyone.rows:  # That is far more likely a fault upstream than a wish to remove every document.
        raise no_documents(settings)
    old, new = (materialize(_fingerprints(rows)) for rows in (earlier, everyone.to_rows()))
    added = _for_join(new.join(old, new.columns, "left_anti").select("id"), settings)
    gone = _for_join(old.join(new, new.columns, "left_anti").select("id"), settings)
    return Change(everyone, added, gone, {"added": added.count(), "replaced_or_removed": gone.count()})


def _fingerprints(vectors: DataFrame) -> DataFrame:
    # Spark's hash refuses maps and passes over nulls, so carried columns go in as JSON, with all their digits.
    to_the_microsecond = dict.fromkeys(("timestampFormat", "timestampNTZFormat"), "yyyy-MM-dd HH:mm:ss.SSSSSS")
    carried = F.to_json(F.struct("id", *map(column, carried_columns(vectors.schema))), to_the_microsecond)
    return vectors.select("id", F.xxhash64("indices", "values", carried).alias("fingerprint"))


def _conformed(batch: Materialized, schema: T.StructType) -> Materialized:
    """Columns in the earlier run's types, where that changes no value: a CSV batch has only text."""
    if batch.schema.simpleString() == schema.simpleString():
        return batch
    rows, columns = batch.to_rows(), []
    for field, name in zip(schema, rows.columns, strict=True):
        values, kind = column(name), field.dataType.simpleString()
        if rows.schema[name].dataType.simpleString() != kind:
            converted = F.expr(f"try_cast({quoted(name)} AS {kind})")
            survives = converted.cast("string").eqNullSafe(values.cast("string"))
            if lost := batch.to_rows(name).where(~survives).take(1):
                raise InputError(
                    f"The column {field.name!r} is {kind} in the earlier run, which cannot hold {lost[0][0]!r} "
                    "as it is written. Give it the same type in both."
                )
            values = converted
        columns.append(values.alias(field.name))
    return vector_blocks(rows.select(*columns))


def updated_pairs(
    earlier: DataFrame, change: Change, everyone: Materialized, vocabulary: Vocabulary, settings: Settings
) -> Blocks:
    """The published pairs.

    New documents search afresh among all, as do old ones whose list lost a member. The others search only among
    the new ones. Just the lists that this touches are ranked again.
    """
    surviving = without(earlier, change.gone)
    lost_a_neighbor = among(surviving, change.gone, "neighbor_id").select("id").distinct()
    afresh = _for_join(lost_a_neighbor.union(change.added), settings)
    standing = without(surviving, afresh)
    searches = [
        (_with_ids(everyone, afresh, settings), everyone),
        (_with_floors(everyone, standing, afresh, settings), _with_ids(everyone, change.added, settings)),
    ]
    both = union_of_blocks([nearest_pairs(*sides, settings, is_one_corpus=True) for sides in searches])
    found = with_named_terms(both, vocabulary, settings.task_memory).materialize()
    touched = _for_join(found.to_rows("id").distinct(), settings)
    candidates = with_carried_columns(found.to_rows(), [change.vectors])
    merged = ranked(among(standing, touched).unionByName(candidates), settings)
    return to_blocks(merged.unionByName(without(standing, touched)))


def _with_floors(everyone: Materialized, pairs: DataFrame, afresh: DataFrame, settings: Settings) -> Materialized:
    """The documents that do not search afresh, each with the score that ends its list if that is full."""

    def settled(block: Block, marks: pa.Table) -> Block:
        is_settled = pc.or_(marks["id"].is_null(), marks["floor"].is_valid())
        return Block(block.table.append_column("floor", marks["floor"]).filter(is_settled), block.bucket)

    floors = pairs.where(F.col("rank") == settings.last_rank).select("id", F.col("score").alias("floor"))
    marks = to_blocks(floors.unionByName(afresh, allowMissingColumns=True)).materialize()
    schema = T.StructType([*everyone.schema, T.StructField("floor", T.DoubleType())])
    return join_back(everyone, itemgetter("id"), marks, "id", settled, schema, settings.task_memory).materialize()


def updated_links(earlier: DataFrame, change: Change, everyone: Materialized, settings: Settings) -> DataFrame:
    """Links for the clusters. An old cluster that lost a member may have fallen apart, so it is searched again."""
    broken = _for_join(among(earlier, change.gone).select(F.col("cluster_id").alias("id")), settings)
    ids = to_blocks(among(earlier, broken, "cluster_id").select("id").union(change.added).distinct()).materialize()
    unsettled, settled = (
        rows_among(everyone, ids, "id", settings.task_memory, is_wanted).materialize() for is_wanted in (True, False)
    )
    found = links(unsettled, everyone, settings).union(links(settled, unsettled, settings))
    return found.union(without(earlier, broken, "cluster_id").select("id", "cluster_id"))


def _for_join(ids: DataFrame, settings: Settings) -> DataFrame:
    return for_join(materialize(ids), settings.task_memory)


def _with_ids(vectors: Materialized, ids: DataFrame, settings: Settings) -> Materialized:
    return rows_among(vectors, to_blocks(ids).materialize(), "id", settings.task_memory).materialize()
