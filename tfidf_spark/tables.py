"""The tables of an output, as Spark writes and reads them."""

from dataclasses import dataclass, field

from pyspark.sql import Column, DataFrame, Observation, SparkSession
from pyspark.sql import functions as F

from tfidf_spark.errors import InputError, input_errors_unwrapped
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.manifest import Manifest, ModelFacts
from tfidf_spark.stages.frames import escape_glob
from tfidf_spark.stages.vocabulary import SCHEMA, Vocabulary
from tfidf_spark.storage import Storage, locate

_FILE_ROWS = 20_000_000


@dataclass
class TableWriter:
    """Writes tables into one folder, and counts their rows as they go."""

    uri: str
    tallies: dict[str, dict[str, int]] = field(default_factory=dict)
    frames: dict[str, DataFrame] = field(default_factory=dict)

    def write(self, name: str, frame: DataFrame, **tallies: Column) -> DataFrame:
        """Write a table, and return it as it reads back."""
        path, observation = f"{self.uri}/{name}", Observation()
        named = [value.alias(key) for key, value in {"rows": F.count(F.lit(1)), **tallies}.items()]
        with input_errors_unwrapped():
            frame.observe(observation, *named).write.option("maxRecordsPerFile", _FILE_ROWS).parquet(path)
        self.tallies[name] = {key: value or 0 for key, value in observation.get.items()}
        self.frames[name] = frame.sparkSession.read.schema(frame.schema).parquet(escape_glob(path))
        return self.frames[name]

    def write_model(self, vocabulary: Vocabulary) -> None:
        self.write("vocabulary", vocabulary.frame.coalesce(1 + vocabulary.terms // 4_000_000))
        if vocabulary.pruned is not None:
            self.write("pruned", vocabulary.pruned)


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
        facts, pruned = (
            self.manifest.model,
            self.table("pruned") if "pruned" in self.manifest.tables else None,
        )
        return Vocabulary(
            self.table("vocabulary"),
            pruned,
            facts.terms,
            facts.term_bytes,
            facts.documents,
            facts.mean_length,
        )
