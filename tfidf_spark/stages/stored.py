"""Tables that are cheap to read again, and picking their rows by id."""

import uuid
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tfidf_spark.stages.folders import Folder, is_plain, write_parts
from tfidf_spark.stages.frames import column, for_join, keep, read_parquet
from tfidf_spark.stages.packing import Packed
from tfidf_spark.stages.vectors import vector_files

_BYTES_PER_ID = 256  # In a task that looks ids up, its hash table included.


@dataclass(frozen=True)
class Stored:
    """A table in files, or kept."""

    frame: DataFrame
    rows: int  # At most.
    folder: Folder | None = None  # Set if tasks can read its files themselves.

    @classmethod
    def of(cls, frame: DataFrame, scratch: Path | None) -> "Stored":
        """Compute a result now: into this local folder if there is one, and else as `keep` does."""
        if scratch is None or not is_plain(frame.schema):
            return cls(kept := keep(frame), kept.count())
        rows = write_parts(path := scratch / uuid.uuid4().hex, [frame])
        written = read_parquet(frame.sparkSession, f"file:{path}", frame.schema)
        return cls(written, rows, Folder.of(path, written.schema))

    def ids(self, task_memory: int) -> DataFrame:
        """Its ids, for a join."""
        return for_join(self.frame.select("id"), task_memory, self.rows)


def fits_task(ids: int, task_memory: int) -> bool:
    """Whether a task can look rows up among so many ids."""
    return ids * _BYTES_PER_ID <= task_memory


def among(frame: DataFrame, ids: DataFrame, key: str = "id", how: str = "left_semi") -> DataFrame:
    """The rows whose key is one of these ids."""
    return frame.join(ids.select(F.col("id").alias(key)), key, how).select(*map(column, frame.columns))


def without(frame: DataFrame, ids: DataFrame, key: str = "id") -> DataFrame:
    """The rows whose key is not one of these ids."""
    return among(frame, ids, key, "left_anti")


def parted(table: Stored, ids: Stored, tasks: int, task_memory: int) -> tuple[Stored, Stored]:
    """The rows whose id is one of these, and the others, each in at most so many partitions. Neither is kept."""
    folder, listed = table.folder, ids.folder
    if folder is None or listed is None or not fits_task(ids.rows, task_memory):
        found, others = (pick(table.frame, ids.ids(task_memory)).coalesce(tasks) for pick in (among, without))
        return Stored(found, table.rows), Stored(others, table.rows)

    def marked_ids() -> pa.Table:
        found = listed.read(["id"])
        return found.append_column("mark", found["id"].is_valid())

    def part(is_listed: bool) -> Stored:
        def picked(rows: pa.Table) -> pa.Table:
            *columns, marks = rows.columns
            return pa.table(columns, rows.column_names[:-1]).filter(pc.equal(marks.is_valid(), is_listed))

        files = replace(folder, lookup=marked_ids).then(picked)
        return Stored(files.frame(table.frame.sparkSession, tasks, table.frame.schema), table.rows, files)

    return part(True), part(False)


def parted_vectors(vectors: Packed, ids: Stored, scratch: Path | None, task_memory: int) -> tuple[Packed, Packed]:
    """The vectors with these few ids, kept, and the others, which are not."""
    tasks = vector_files(vectors.entries, vectors.rows, vectors.frame.sparkSession)
    found, others = parted(Stored(vectors.frame, vectors.rows, vectors.folder), ids, tasks, task_memory)
    kept = Stored.of(found.frame, scratch)
    few = Packed.of(kept.frame, kept.folder)
    return few, Packed(others.frame, vectors.rows - few.rows, vectors.entries - few.entries, others.folder)
