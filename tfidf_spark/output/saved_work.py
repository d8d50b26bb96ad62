"""The finished parts of a search, as Parquet in the folder that a retry of the same command inherits."""

from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from tfidf_spark.output.publishing import Staging
from tfidf_spark.storage import load_paths

_DONE = "_DONE"
# Parquet looks at the size of a row group only every hundred rows, and here each row is a block.
_OPTIONS = {"parquet.page.size.row.check.min": "1", "parquet.page.size.row.check.max": "4"}


@dataclass(frozen=True)
class SavedWork:
    """A folder for each part. It counts only if it has our own mark, since a committer may be told to write none."""

    spark: SparkSession
    staging: Staging

    def has(self, name: str) -> bool:
        return self.staging.storage.status(f"{self.staging.saved_work}/{name}/{_DONE}") is not None

    def save(self, name: str, frame: DataFrame) -> None:
        storage, folder = self.staging.storage, f"{self.staging.saved_work}/{name}"
        storage.delete(folder)
        frame.write.options(**_OPTIONS).parquet(storage.uri(folder))
        storage.write(f"{folder}/{_DONE}")

    def load(self, name: str) -> DataFrame:
        return load_paths(
            self.spark.read.format("parquet"), [self.staging.storage.uri(f"{self.staging.saved_work}/{name}")]
        )
