"""The tables of an output, as Spark writes and reads them."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame, Observation, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.errors import InputError, input_errors_unwrapped
from tfidf_spark.kernels.arrays import rebatch
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.manifest import Manifest, ModelFacts
from tfidf_spark.stages.frames import Batches, escape_glob, map_tables, schema_of
from tfidf_spark.stages.packing import VECTOR, with_lists, with_types
from tfidf_spark.stages.vocabulary import SCHEMA, Vocabulary
from tfidf_spark.storage import Storage, locate

_ROW_GROUP_BYTES = 32 << 20
_WRITE_OPTIONS = {
    "maxRecordsPerFile": "20000000",
    # Floats seldom repeat, and trying a dictionary on them is a good part of the time to write them.
    **{f"parquet.enable.dictionary#{name}": "false" for name in ("values.list.element", "score", "weight")},
}


@dataclass
class TableWriter:
    """Writes tables into one folder, and counts their rows as they go."""

    uri: str
    # Set if every task can write to the folder itself. Arrow writes lists several times as fast as Spark.
    local_folder: str | None = None
    tallies: dict[str, dict[str, int]] = field(default_factory=dict)
    frames: dict[str, DataFrame] = field(default_factory=dict)

    def write(self, name: str, frame: DataFrame, **tallies: Column) -> DataFrame:
        """Write a table, and return it as it reads back."""
        path, observation = f"{self.uri}/{name}", Observation()
        named = [value.alias(key) for key, value in {"rows": F.count(F.lit(1)), **tallies}.items()]
        with input_errors_unwrapped():
            frame.observe(observation, *named).write.options(**_WRITE_OPTIONS).parquet(path)
        self.tallies[name] = {key: value or 0 for key, value in observation.get.items()}
        return self._read_back(name, frame.sparkSession, frame.schema)

    def write_vectors(self, name: str, packed: DataFrame) -> DataFrame:
        """Write packed vectors as lists, and count their weights and the empty ones."""
        schema, folder = with_types(packed, VECTOR), self.local_folder and Path(self.local_folder, name)
        if not folder:
            lists = map_tables(packed, lambda batches: (with_lists(pa.table(batch)) for batch in batches), schema)
            return self.write(name, lists, empty=F.count_if(F.size("indices") == 0), weights=F.sum(F.size("indices")))
        tallies = schema_of(rows=T.LongType(), empty=T.LongType(), weights=T.LongType())
        folder.mkdir(parents=True)
        with input_errors_unwrapped():
            written = map_tables(packed, lambda batches: [_write_part(batches, folder)], tallies).collect()
        self.tallies[name] = {key: sum(row[key] for row in written) for key in tallies.names}
        if not self.tallies[name]["rows"]:  # Even so, one file must hold the schema.
            packed.sparkSession.createDataFrame([], schema).write.mode("append").parquet(f"{self.uri}/{name}")
        return self._read_back(name, packed.sparkSession, schema)

    def _read_back(self, name: str, spark: SparkSession, schema: T.StructType) -> DataFrame:
        self.frames[name] = spark.read.schema(schema).parquet(escape_glob(f"{self.uri}/{name}"))
        return self.frames[name]

    def write_model(self, vocabulary: Vocabulary) -> None:
        self.write("vocabulary", vocabulary.frame.coalesce(1 + vocabulary.terms // 4_000_000))
        if vocabulary.pruned is not None:
            self.write("pruned", vocabulary.pruned)


def _write_part(batches: Batches, folder: Path) -> pa.Table:
    """Write a task's vectors to a file of its own, which a second attempt would replace."""
    path = folder / f"part-{TaskContext.get().partitionId():05}.snappy.parquet"  # type: ignore[union-attr]
    tallies = Counter(rows=0, empty=0, weights=0)
    with ExitStack() as stack:
        writer = None
        for table in map(with_lists, rebatch(batches, _ROW_GROUP_BYTES)):
            options = {"use_dictionary": False, "write_statistics": ["id"], "store_schema": False}
            writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema, **options))
            writer.write_table(table)
            lengths = pc.list_value_length(table["indices"]).to_numpy()
            tallies.update(rows=len(table), empty=int((lengths == 0).sum()), weights=int(lengths.sum()))
    return pa.Table.from_pylist([dict(tallies)])


def model_facts(vocabulary: Vocabulary, analyzer: Analyzer) -> ModelFacts:
    sizes = vocabulary.documents, vocabulary.mean_length, vocabulary.terms, vocabulary.term_bytes
    return ModelFacts(*sizes, stop_words=list(analyzer.stop_words))


@dataclass(frozen=True)
class StoredRun:
    """A finished output or a saved model."""

    spark: SparkSession
    storage: Storage
    path: str
    manifest: Manifest

    @classmethod
    def open(cls, spark: SparkSession, location: str) -> "StoredRun":
        storage, path = locate(location, spark)
        manifest = Manifest.read(storage, path)
        if manifest.kind == "words":
            raise InputError("An output of `words` is not a model of documents. Name an output of `run`.")
        return cls(spark, storage, path, manifest)

    def table(self, name: str) -> DataFrame:
        reader = self.spark.read.schema(SCHEMA) if name == "vocabulary" else self.spark.read
        return reader.parquet(escape_glob(self.storage.uri(f"{self.path}/{name}")))

    def vocabulary(self) -> Vocabulary:
        facts, pruned = (self.manifest.model, self.table("pruned") if "pruned" in self.manifest.tables else None)
        return Vocabulary(
            self.table("vocabulary"), pruned, facts.terms, facts.term_bytes, facts.documents, facts.mean_length
        )
