"""The steps of `--extend`: which documents change, and the tables brought up to date."""

from functools import partial
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.errors import InputError
from tfidf_spark.job.context import Job
from tfidf_spark.reading.corpus import read_ids
from tfidf_spark.stages.folders import Folder
from tfidf_spark.stages.frames import column, keep, quoted
from tfidf_spark.stages.increments import Change, find_candidates, merged_pairs, updated_links
from tfidf_spark.stages.packing import PACKED_VECTOR, Packed, pack_vectors, with_types
from tfidf_spark.stages.pairs import finish_pairs
from tfidf_spark.stages.stored import Stored, among, parted, without
from tfidf_spark.stages.vectors import vector_files
from tfidf_spark.stages.vocabulary import Vocabulary
from tfidf_spark.storage import LocalStorage


def _earlier(job: Job, table: str, rows: str = "documents") -> Stored:
    """A table of the earlier run, whose rows its manifest counts under this name."""
    assert job.previous
    frame, is_local = job.previous.table(table), job.scratch and isinstance(job.previous.storage, LocalStorage)
    folder = Folder.of(Path(job.previous.path, table) if is_local else None, frame.schema)
    return Stored(frame, job.previous.manifest.counts[rows], folder)


def find_change(job: Job, vectors: DataFrame, entries: int) -> Change:
    """The new vectors in the earlier run's types, and the old documents that they replace or that are removed."""
    earlier = _earlier(job, "vectors").frame
    added = Stored.of(_conformed(vectors, with_types(earlier, PACKED_VECTOR)), job.scratch)
    # The parts of a split document go together, since its new text may have fewer.
    source = F.regexp_replace("id", "#[0-9]+$", "") if job.settings.split else F.col("id").cast("string")
    old = earlier.select("id", source.alias("source"))
    named = added.frame.select(source.alias("id"))
    if job.settings.remove:
        removed = keep(read_ids(job.spark, job.settings.remove, job.settings))
        if unknown := without(removed, old.select(F.col("source").alias("id"))).count():
            job.notes.append(f"{unknown:,} of the ids to remove are not in the earlier run.")
        named = named.union(removed)
    gone = Stored.of(among(old, named, "source").select("id"), job.scratch)
    job.counts["added"], job.counts["replaced_or_removed"] = added.rows, gone.rows
    return Change(added, entries, gone, job.scratch)


def _conformed(vectors: DataFrame, schema: T.StructType) -> DataFrame:
    """Columns in the earlier run's types, where that changes no value: a CSV batch has only text."""
    columns = []
    for field, name in zip(schema, vectors.columns, strict=True):
        values, kind = column(name), vectors.schema[name].dataType
        if kind.simpleString() != field.dataType.simpleString():
            converted = F.expr(f"try_cast({quoted(name)} AS {field.dataType.simpleString()})")
            survives = converted.cast("string").eqNullSafe(values.cast("string"))
            if lost := vectors.where(~survives).select(values).take(1):
                raise InputError(
                    f"The column {field.name!r} is {field.dataType.simpleString()} in the earlier run, which "
                    f"cannot hold {lost[0][0]!r} as it is written. Give it the same type in both."
                )
            values = converted
        columns.append(values.alias(field.name))
    return vectors.select(*columns)


def with_earlier_vectors(job: Job, change: Change) -> list[DataFrame]:
    """The packed vectors that stay, and the new ones. The former are cut anew, so that small files do not pile up."""
    assert job.previous
    earlier = _earlier(job, "vectors")
    files = vector_files(job.previous.manifest.counts["weights"], earlier.rows, job.spark)
    return [pack_vectors(parted(earlier, change.gone, files, job.settings.task_memory)[1].frame), change.added.frame]


def extended_pairs(job: Job, change: Change, vectors: DataFrame, everyone: Packed, vocabulary: Vocabulary) -> None:
    with job.progress.stage("pairs", "finding the pairs that change"):
        earlier = _earlier(job, "pairs", "pairs")
        found, touched = find_candidates(earlier, change, everyone, job.settings)
    with job.progress.stage("merge", "merging them with the earlier pairs"):
        finish = partial(finish_pairs, vectors=vectors, others=vectors, vocabulary=vocabulary, settings=job.settings)
        job.tables.write_pairs(merged_pairs(earlier, found, touched, change, finish, job.settings))


def extended_links(job: Job, change: Change, everyone: Packed) -> DataFrame:
    return updated_links(_earlier(job, "clusters").frame, change, everyone, job.settings)
