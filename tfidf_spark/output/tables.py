"""The tables of an output, as Spark writes and reads them."""

from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Observation, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.errors import InputError, input_errors_unwrapped
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.output.manifest import Manifest, ModelFacts
from tfidf_spark.stages.folders import Folder, read_written, write_parts, writing
from tfidf_spark.stages.frames import map_tables, read_parquet, schema_of, summed, union_of
from tfidf_spark.stages.packing import VECTOR, unpack_vectors, with_lists, with_types
from tfidf_spark.stages.stored import Stored
from tfidf_spark.stages.vocabulary import SCHEMA, Vocabulary
from tfidf_spark.storage import Storage, locate

_WRITE_OPTIONS = {
    "maxRecordsPerFile": "20000000",
    # Floats seldom repeat, and trying a dictionary on them is a good part of the time to write them.
    **{f"parquet.enable.dictionary#{name}": "false" for name in ("values.list.element", "score", "weight")},
}


@dataclass
class TableWriter:
    """Writes tables into one folder, and counts their rows as they go."""

    uri: str
    # Set if every task can write to the folder itself. Arrow writes several times as fast as Spark.
    folder: Path | None = None
    tallies: dict[str, dict[str, int]] = field(default_factory=dict)
    frames: dict[str, DataFrame] = field(default_factory=dict)

    def write(self, name: str, frame: DataFrame, **tallies: Column) -> DataFrame:
        """Write a table, and return it as it reads back."""
        path, observation = f"{self.uri}/{name}", Observation()
        named = [value.alias(key) for key, value in {"rows": F.count(F.lit(1)), **tallies}.items()]
        with input_errors_unwrapped():
            frame.observe(observation, *named).write.options(**_WRITE_OPTIONS).parquet(path)
        self.tallies[name] = {key: value or 0 for key, value in observation.get.items()}
        self.frames[name] = read_parquet(frame.sparkSession, path, frame.schema)
        return self.frames[name]

    def write_pairs(self, parts: list[DataFrame]) -> None:
        """As `write`, by the quickest way."""
        if self.folder is None:
            self.write("pairs", union_of(parts))
        else:
            self.tallies["pairs"] = {"rows": write_parts(self.folder / "pairs", parts)}
            self.frames["pairs"] = read_written(parts[0].sparkSession, self.folder / "pairs", parts[0].schema)

    def write_vectors(self, name: str, parts: list[DataFrame]) -> None:
        """Write packed vectors as lists, and count their weights and the empty ones."""
        if self.folder is None:
            terms = F.size("indices")
            self.write(name, union_of(map(unpack_vectors, parts)), empty=F.count_if(terms == 0), weights=F.sum(terms))
            return
        folder, schema = self.folder / name, schema_of(rows=T.LongType(), empty=T.LongType(), weights=T.LongType())

        def tallied(part: int, packed: DataFrame) -> DataFrame:
            write = writing(folder, part, with_lists)
            return map_tables(packed, lambda batches: map(_tallies, write(batches)), schema)

        written = union_of(tallied(*part) for part in enumerate(parts))
        self.tallies[name] = summed(written)
        self.frames[name] = read_written(written.sparkSession, folder, with_types(parts[0], VECTOR))

    def stored(self, name: str) -> Stored:
        """A table that has been written."""
        frame = self.frames[name]
        return Stored(frame, self.tallies[name]["rows"], Folder.of(self.folder and self.folder / name, frame.schema))

    def write_model(self, vocabulary: Vocabulary) -> None:
        self.write("vocabulary", vocabulary.frame.coalesce(1 + vocabulary.terms // 4_000_000))
        if vocabulary.pruned is not None:
            self.write("pruned", vocabulary.pruned)


def _tallies(packed: pa.Table) -> pa.Table:
    sizes = pc.binary_length(packed["indices"]).to_numpy()
    return pa.table({"rows": [len(sizes)], "empty": [int((sizes == 0).sum())], "weights": [int(sizes.sum()) // 4]})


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
        schema = SCHEMA if name == "vocabulary" else None
        return read_parquet(self.spark, self.storage.uri(f"{self.path}/{name}"), schema)

    def vocabulary(self) -> Vocabulary:
        facts, pruned = (self.manifest.model, self.table("pruned") if "pruned" in self.manifest.tables else None)
        return Vocabulary(
            self.table("vocabulary"), pruned, facts.terms, facts.term_bytes, facts.documents, facts.mean_length
        )
