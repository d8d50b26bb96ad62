"""The steps of `--extend`: which documents change, and the tables brought up to date."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.errors import InputError
from tfidf_spark.job.context import Job
from tfidf_spark.reading.corpus import read_ids
from tfidf_spark.stages.frames import column, cores_of, keep, keep_for_join, pieces
from tfidf_spark.stages.increments import Change, among, merged_pairs, new_pairs, updated_links, without
from tfidf_spark.stages.packing import PACKED_VECTOR, Packed, pack_vectors, with_types
from tfidf_spark.stages.vocabulary import Vocabulary


def _earlier(job: Job, table: str) -> DataFrame:
    assert job.previous
    return job.previous.table(table)


def find_change(job: Job, vectors: DataFrame) -> Change:
    """The new vectors in the earlier run's types, and the old documents that they replace or that are removed."""
    earlier = _earlier(job, "vectors")
    added = keep(_conformed(vectors, with_types(earlier, PACKED_VECTOR)))
    # The parts of a split document go together, since its new text may have fewer.
    source = F.regexp_replace("id", "#[0-9]+$", "") if job.settings.split else F.col("id").cast("string")
    old = earlier.select("id", source.alias("source"))
    named = added.select(source.alias("id"))
    if job.settings.remove:
        removed = keep(read_ids(job.spark, job.settings.remove, job.settings))
        if unknown := without(removed, old.select(F.col("source").alias("id"))).count():
            job.notes.append(f"{unknown:,} of the ids to remove are not in the earlier run.")
        named = named.union(removed)
    gone = keep_for_join(among(old, named, "source").select("id"), job.settings.task_memory)
    job.counts["added"], job.counts["replaced_or_removed"] = added.count(), gone.count()
    return Change(added, gone)


def _conformed(vectors: DataFrame, schema: T.StructType) -> DataFrame:
    """Columns in the earlier run's types, where that changes no value: a CSV batch has only text."""
    columns = []
    for field, name in zip(schema, vectors.columns, strict=True):
        values, kind = column(name), vectors.schema[name].dataType
        if kind.simpleString() != field.dataType.simpleString():
            quoted = name.replace("`", "``")
            converted = F.expr(f"try_cast(`{quoted}` AS {field.dataType.simpleString()})")
            survives = converted.cast("string").eqNullSafe(values.cast("string"))
            if lost := vectors.where(~survives).select(values).take(1):
                raise InputError(
                    f"The column {field.name!r} is {field.dataType.simpleString()} in the earlier run, which "
                    f"cannot hold {lost[0][0]!r} as it is written. Give it the same type in both."
                )
            values = converted
        columns.append(values.alias(field.name))
    return vectors.select(*columns)


def with_earlier_vectors(job: Job, change: Change) -> DataFrame:
    assert job.previous
    files = max(pieces(job.previous.manifest.counts["weights"], 12 << 20), cores_of(job.spark))
    # Without this, every increment would leave one more small file.
    return pack_vectors(without(_earlier(job, "vectors"), change.gone)).union(change.added).coalesce(2 * files)


def extended_pairs(job: Job, change: Change, vectors: DataFrame, everyone: Packed, vocabulary: Vocabulary) -> None:
    with job.progress.stage("pairs", "finding the pairs that change"):
        standing, found = new_pairs(_earlier(job, "pairs"), change, vectors, everyone, vocabulary, job.settings)
    with job.progress.stage("merge", "merging them with the earlier pairs"):
        job.tables.write("pairs", merged_pairs(standing, found, job.settings))


def extended_links(job: Job, change: Change, everyone: Packed) -> DataFrame:
    return updated_links(_earlier(job, "clusters"), change, everyone, job.settings)
