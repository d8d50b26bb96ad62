"""Tables that are cheap to read again, and picking their rows by id."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tfidf_spark.stages.folders import Folder, is_plain, write_parts
from tfidf_spark.stages.frames import column, for_join, frame_from_tasks, keep, read_parquet

_BYTES_PER_ID = 256  # In a task that looks ids up, its hash table included.


@dataclass(frozen=True)
class Stored:
    """A table in files, or kept."""

    frame: DataFrame
    rows: int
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


def parted(table: Stored, ids: Stored, tasks: int, task_memory: int) -> tuple[DataFrame, DataFrame]:
    """The rows whose id is one of these, and the others, each in at most so many partitions."""
    listed = ids.folder
    if table.folder is None or listed is None or not fits_task(ids.rows, task_memory):
        joining = ids.ids(task_memory)
        return among(table.frame, joining).coalesce(tasks), without(table.frame, joining).coalesce(tasks)

    marked = replace(table.folder, lookup=lambda: pa.table([*listed.read(["id"]).columns] * 2, ["id", "listed"]))

    def part(is_listed: bool) -> DataFrame:
        def rows(number: int) -> Iterator[pa.Table]:
            for each in marked.share(number, tasks):
                marks = each.columns[-1]
                yield each.remove_column(each.num_columns - 1).filter(
                    marks.is_valid() if is_listed else marks.is_null()
                )

        return frame_from_tasks(table.frame.sparkSession, rows, tasks, table.frame.schema)

    return part(True), part(False)
