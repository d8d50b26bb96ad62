"""A fitted model: the pipeline's steps up to the vectors, one call at a time."""

import json
import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pyspark.ml import Model
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame, SparkSession

from tfidf_spark.analysis import analyzer_for
from tfidf_spark.api.calls import python_call, spark_frame
from tfidf_spark.api.params import FITTING, READING, TfidfParams
from tfidf_spark.dataflow.blocks import in_order_of_id, to_blocks
from tfidf_spark.errors import InputError
from tfidf_spark.kernels.arrays import Matrix, from_lists, matrix_of
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.output.manifest import ROW_COUNTS, Manifest, library_versions, settings_to_store
from tfidf_spark.output.publishing import Staging
from tfidf_spark.output.tables import open_run, read_vocabulary
from tfidf_spark.output.writing import model_facts, publish, write_tables
from tfidf_spark.pipeline import counts_of, model_tables, vocabulary_of
from tfidf_spark.settings import COLUMNS, Settings, options_in, require_known
from tfidf_spark.stages.counts import Counts
from tfidf_spark.stages.documents import select_documents, select_rows
from tfidf_spark.stages.features import mllib_vector
from tfidf_spark.stages.keywords import top_terms
from tfidf_spark.stages.vectors import VECTOR, require_one_model, vector_blocks, weigh_counts
from tfidf_spark.stages.vocabulary import Vocabulary
from tfidf_spark.storage import locate

_METADATA = "metadata/part-00000"  # A saved Pipeline finds the class of each stage here.


def count_documents(docs: DataFrame, analyzer: Analyzer, settings: Settings, features_column: str | None) -> Counts:
    """The term counts of a caller's DataFrame."""
    select = select_rows if features_column else select_documents
    return counts_of(in_order_of_id(select(spark_frame(docs), settings)), analyzer, settings, may_be_empty=True)


class TfidfModel(Model, TfidfParams, MLWritable, MLReadable["TfidfModel"]):
    """An analyzer, a vocabulary and its idf. Get one from `Tfidf.fit` or `TfidfModel.load`.

    The defaults of its Params are the options that it was fitted with. Those for terms and weights cannot change.
    """

    def __init__(
        self,
        settings: Settings,
        analyzer: Analyzer,
        vocabulary: Vocabulary,
        features_column: str | None = None,
        fitted_on: tuple[DataFrame, Counts] | None = None,
    ) -> None:
        super().__init__()
        self._fitted_with, self._analyzer, self._vocabulary = settings, analyzer, vocabulary
        self._fitted_on = fitted_on
        options = {name: getattr(settings, name) for name in (*READING, *FITTING)}
        self._setDefault(features_column=features_column, **options)

    @python_call
    def _set(self, **options: Any) -> Self:
        # A validator passes the whole of a grid's point to `transform` as well, so the same value is no change.
        for name in FITTING:
            if name in options and replace(self._fitted_with, **{name: options[name]}) != self._fitted_with:
                raise InputError(
                    f"This model was fitted with {name}={getattr(self._fitted_with, name)!r}, "
                    f"not {options[name]!r}. Fit a new one."
                )
        return super()._set(**options)

    @property
    @python_call
    def settings(self) -> Settings:
        """The options that the model was fitted with, and any other columns that were set since."""
        return self._suited_to_features(replace(self._fitted_with, **self._given()))

    @property
    def vocabulary(self) -> DataFrame:
        """index, term, df, cf, idf."""
        return self._vocabulary.blocks.to_rows()

    @property
    def size(self) -> int:
        """The number of terms."""
        return self._vocabulary.terms

    @python_call
    def transform(self, dataset: DataFrame, params: Any = None, *, new_terms: bool = False) -> DataFrame:
        """id, indices, values and the kept columns.

        Terms that the model never saw are left out. With `new_terms` they get indices past the model's own,
        and so lower a score as they do under `--model`. To search two such frames, see `with_terms_of`.
        """
        if params:
            return self.copy(params).transform(dataset, new_terms=new_terms)
        if self._features and self._features.lower() in map(str.lower, spark_frame(dataset).columns):
            raise InputError(f"The input has a column {self._features!r} already. Name another features_column.")
        model = self.with_terms_of(dataset) if new_terms else self
        vectors = weigh_counts(model._counts(dataset), model._vocabulary, self.settings).to_rows()
        if not self._features:
            return vectors
        return vectors.select("row.*", mllib_vector(model.size, self._features))

    _transform = transform

    @python_call
    def with_terms_of(self, docs: DataFrame) -> "TfidfModel":
        """This model, with the terms of `docs` that it never saw appended at the idf of df 1."""
        counts = self._counts(docs)
        vocabulary, _ = vocabulary_of([counts], self._vocabulary, self.settings)
        return TfidfModel(self.settings, self._analyzer, vocabulary, self._features, (docs, counts))

    @python_call
    def term_counts(self, docs: DataFrame) -> DataFrame:
        """id, term, count."""
        return self._counts(docs).plain()

    @python_call
    def keywords(self, vectors: DataFrame, count: int) -> DataFrame:
        """id, rank, term, weight: each document's weightiest terms."""
        most = replace(self.settings, keywords=count).keywords
        blocks = vector_blocks(self._own(vectors).select("id", *VECTOR))
        return top_terms(blocks, self._vocabulary, most, self.settings.task_memory).to_rows()

    @python_call
    def to_mllib(self, vectors: DataFrame, column: str = "features") -> DataFrame:
        """Vectors with a column of MLlib's sparse vectors in place of indices and values."""
        return self._own(vectors).withColumn(column, mllib_vector(self.size, column)).drop(*VECTOR)

    @python_call
    def to_scipy(self, vectors: DataFrame) -> tuple[list[Any], Matrix]:
        """The ids in order, and a CSR matrix with a row for each. This collects the vectors to the driver."""
        table = to_blocks(self._own(vectors).select("id", *VECTOR)).collect().sort_by("id")
        (offsets, indices), (_, values) = from_lists(table["indices"]), from_lists(table["values"])
        width = max(self.size, int(indices.max(initial=-1)) + 1)
        return table["id"].to_pylist(), matrix_of(offsets, indices.copy(), values.astype(np.float64), width)

    def _own(self, vectors: DataFrame) -> DataFrame:
        require_one_model(spark_frame(vectors).schema, model=(self._vocabulary, self.settings))
        return vectors

    def _counts(self, docs: DataFrame) -> Counts:
        settings, was_a_stage = self.settings, bool(self._defaultParamMap[self.features_column])
        reads_alike = settings == self._fitted_with and bool(self._features) == was_a_stage
        if self._fitted_on and self._fitted_on[0] is docs and reads_alike:
            return self._fitted_on[1]
        return count_documents(docs, self._analyzer, settings, self._features)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the model in the format of a run's output: `--model PATH` takes it."""
        writer = self.write()
        (writer.overwrite() if overwrite else writer).save(os.fspath(path))

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader["TfidfModel"]:
        return _Reader()

    @classmethod
    @python_call
    def load(cls, path: str | os.PathLike[str], spark: SparkSession | None = None, **options: Any) -> "TfidfModel":
        """A saved model, or the model of any run's output. `options` may name other columns."""
        require_known(options, [*READING, "features_column"])
        spark = spark or SparkSession.active()
        stored = open_run(spark, os.fspath(path))
        features_column = options.pop("features_column", stored.manifest.features_column)
        settings = Settings(
            **{name: stored.manifest.settings[name] for name in (*options_in(COLUMNS), *FITTING)} | options
        )
        analyzer = analyzer_for(settings, stored.manifest.model.stop_words)
        with stored.unchanged():
            model = cls(settings, analyzer, read_vocabulary(spark, stored), features_column)
            if any(entry.path.endswith(_METADATA) for entry in stored.listing):  # A run's output has none.
                with stored.files.open(f"{stored.path}/{_METADATA}") as metadata:
                    model._resetUid(json.load(metadata)["uid"])
        return model


class _Reader(MLReader[TfidfModel]):
    def load(self, path: str) -> TfidfModel:
        return TfidfModel.load(path, self.sparkSession)


class _Writer(MLWriter):
    """Publishes as the job does. MLWriter's own `save` would delete whatever is there first."""

    def __init__(self, model: TfidfModel) -> None:
        super().__init__()
        self._model = model

    @python_call
    def save(self, path: str) -> None:
        model, vocabulary = self._model, self._model._vocabulary
        spark, tables = vocabulary.blocks.spark, model_tables(vocabulary)
        manifest = Manifest(
            kind="model",
            settings=settings_to_store(model.settings),
            model=model_facts(vocabulary, model._analyzer),
            tables=list(tables),
            features_column=model._features,
            counts={key: tables[name].rows for name, key in ROW_COUNTS.items() if name in tables},
            versions=library_versions(spark.version),
        )
        with Staging(*locate(path, spark), self.shouldOverwrite) as staging:
            write_tables(staging, tables)
            about = {"class": "tfidf_spark.api.TfidfModel", "uid": model.uid, "paramMap": {}}
            staging.storage.write(f"{staging.output}/{_METADATA}", json.dumps(about).encode())
            publish(staging, manifest)
