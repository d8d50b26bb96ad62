"""The Python API. It uses the caller's session, and leaves its settings alone."""

import json
import os
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml import Estimator, Model
from pyspark.ml.util import MLReadable, MLWritable, MLWriter
from pyspark.sql import DataFrame, SparkSession

from tfidf_spark.analysis import analyzer_for
from tfidf_spark.errors import InputError
from tfidf_spark.kernels.arrays import Matrix, from_lists, matrix_of
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.output.manifest import MANIFEST, Manifest, library_versions, settings_to_store
from tfidf_spark.output.publishing import Staging
from tfidf_spark.output.tables import StoredRun, TableWriter, model_facts
from tfidf_spark.settings import COLUMNS, TERMS, WEIGHTS, Settings, options_in, require_known
from tfidf_spark.stages.clusters import clusters_of, links
from tfidf_spark.stages.counts import Counts, count_terms
from tfidf_spark.stages.documents import require_distinct_ids, select_documents, select_rows
from tfidf_spark.stages.features import mllib_vector
from tfidf_spark.stages.frames import keep
from tfidf_spark.stages.keywords import top_terms
from tfidf_spark.stages.packing import VECTOR, Packed, pack_vectors, unpack_vectors
from tfidf_spark.stages.pairs import finish_pairs, for_search, group_column, top_k_pairs
from tfidf_spark.stages.vectors import weigh_counts
from tfidf_spark.stages.vocabulary import Vocabulary, document_frequencies, fit_vocabulary, with_new_terms
from tfidf_spark.storage import locate

_READING = [*options_in(COLUMNS), "task_memory"]
_SEARCH = ["measure", "min_score", "max_distance", "within", "task_memory"]


class Tfidf(Estimator["TfidfModel"]):
    """Fits a tf-idf model. Keywords are the command's options for documents, terms and weights.

    By default a term's weight is log10(n + 1) × log10(N / df):

        model = Tfidf(weighting="textbook").fit(docs)
        vectors = model.transform(docs)

    With `features_column`, the model is a stage for a `pyspark.ml` Pipeline: it needs no id, and `transform`
    adds that column, of MLlib vectors, to all the others.
    """

    def __init__(self, *, features_column: str | None = None, **options: Any) -> None:
        super().__init__()
        self.settings = Settings.from_options(options, [*_READING, *options_in(TERMS, WEIGHTS)])
        self.features_column = features_column
        if self.settings.weighting == "ppmi":
            raise InputError("The weighting ppmi is for `tfidf-spark words`. Choose another.")
        if features_column and self.settings.split:
            raise InputError("features_column gives one vector for each row. Drop split.")
        self._analyzer = analyzer_for(self.settings)

    def _fit(self, dataset: DataFrame) -> "TfidfModel":
        counts = _count(dataset, self._analyzer, self.settings, self.features_column)
        vocabulary = fit_vocabulary(document_frequencies([counts]), [counts], self.settings)
        return TfidfModel(self.settings, self._analyzer, vocabulary, self.features_column, (dataset, counts))


def _count(docs: DataFrame, analyzer: Analyzer, settings: Settings, features_column: str | None) -> Counts:
    if features_column:
        return count_terms(select_rows(docs, settings), analyzer, settings.task_memory)
    counts = count_terms(select_documents(docs, settings), analyzer, settings.task_memory)
    require_distinct_ids(counts.rows)
    return counts


class TfidfModel(Model, MLWritable, MLReadable["TfidfModel"]):
    """An analyzer, a vocabulary and its idf. Get one from `Tfidf.fit` or `TfidfModel.load`."""

    def __init__(
        self,
        settings: Settings,
        analyzer: Analyzer,
        vocabulary: Vocabulary,
        features_column: str | None = None,
        fitted_on: tuple[DataFrame, Counts] | None = None,
    ) -> None:
        super().__init__()
        self.settings, self.features_column = settings, features_column
        self._analyzer, self._vocabulary, self._fitted_on = analyzer, vocabulary, fitted_on

    @property
    def vocabulary(self) -> DataFrame:
        """index, term, df, cf, idf."""
        return self._vocabulary.frame

    @property
    def size(self) -> int:
        """The number of terms."""
        return self._vocabulary.terms

    def transform(self, dataset: DataFrame, params: Any = None, *, new_terms: bool = False) -> DataFrame:
        """id, indices, values and the kept columns.

        Terms that the model never saw are left out. With `new_terms` they get indices past the model's own,
        and so lower a score as they do under `--model`. To search two such frames, see `with_terms_of`.
        """
        model = self.with_terms_of(dataset) if new_terms else self
        vectors = unpack_vectors(weigh_counts(model._counts(dataset), model._vocabulary, self.settings))
        if not self.features_column:
            return vectors
        return vectors.select("row.*", mllib_vector(model.size).alias(self.features_column))

    _transform = transform

    def with_terms_of(self, docs: DataFrame) -> "TfidfModel":
        """This model, with the terms of `docs` that it never saw appended at the idf of df 1."""
        counts = self._counts(docs)
        vocabulary, _ = with_new_terms(self._vocabulary, document_frequencies([counts]), [counts], self.settings)
        return TfidfModel(self.settings, self._analyzer, vocabulary, self.features_column, (docs, counts))

    def term_counts(self, docs: DataFrame) -> DataFrame:
        """id, term, count."""
        return self._counts(docs).plain()

    def keywords(self, vectors: DataFrame, count: int) -> DataFrame:
        """id, rank, term, weight: each document's weightiest terms."""
        most = replace(self.settings, keywords=count).keywords
        return top_terms(vectors, self._vocabulary, most, self.settings.task_memory)

    def to_mllib(self, vectors: DataFrame, column: str = "features") -> DataFrame:
        """Vectors with a column of MLlib's sparse vectors in place of indices and values."""
        return vectors.withColumn(column, mllib_vector(self.size)).drop(*VECTOR)

    def to_scipy(self, vectors: DataFrame) -> tuple[list[Any], Matrix]:
        """The ids in order, and a CSR matrix with a row for each. This collects the vectors to the driver."""
        ordered = vectors.select("id", *VECTOR).orderBy("id")
        table = ordered.toArrow() if hasattr(ordered, "toArrow") else pa.Table.from_pandas(ordered.toPandas())
        (offsets, indices), (_, values) = from_lists(table["indices"]), from_lists(table["values"])
        width = max(self.size, int(indices.max(initial=-1)) + 1)
        return table["id"].to_pylist(), matrix_of(offsets, indices.copy(), values.astype(np.float64), width)

    def _counts(self, docs: DataFrame) -> Counts:
        if self._fitted_on and self._fitted_on[0] is docs:
            return self._fitted_on[1]
        return _count(docs, self._analyzer, self.settings, self.features_column)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the model in the format of a run's output: `--model PATH` takes it."""
        writer = self.write()
        (writer.overwrite() if overwrite else writer).save(os.fspath(path))

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def load(cls, path: str | os.PathLike[str], spark: SparkSession | None = None, **options: Any) -> "TfidfModel":
        """A saved model, or the model of any run's output. `options` may name other columns."""
        require_known(options, [*_READING, "features_column"])
        stored = StoredRun.open(spark or SparkSession.active(), os.fspath(path))
        features_column = options.pop("features_column", stored.manifest.features_column)
        settings = Settings(
            **{name: stored.manifest.settings[name] for name in options_in(COLUMNS, TERMS, WEIGHTS)} | options
        )
        analyzer = analyzer_for(settings, stored.manifest.model.stop_words)
        return cls(settings, analyzer, stored.vocabulary(), features_column)


class _Writer(MLWriter):
    """Publishes as the job does. MLWriter's own `save` would delete whatever is there first."""

    def __init__(self, model: TfidfModel) -> None:
        super().__init__()
        self._model = model

    def save(self, path: str) -> None:
        model, spark = self._model, self._model.vocabulary.sparkSession
        with Staging(*locate(path, spark), self.shouldOverwrite) as staging:
            tables = TableWriter(staging.storage.uri(staging.output))
            tables.write_model(model._vocabulary)
            manifest = Manifest(
                kind="model",
                settings=settings_to_store(model.settings),
                model=model_facts(model._vocabulary, model._analyzer),
                tables=list(tables.tallies),
                features_column=model.features_column,
                versions=library_versions(spark.version),
            )
            staging.storage.write(f"{staging.output}/{MANIFEST}", manifest.to_json())
            # A saved Pipeline finds the class of each stage here.
            about = {"class": "tfidf_spark.api.TfidfModel", "uid": model.uid, "paramMap": {}}
            staging.storage.write(f"{staging.output}/metadata/part-00000", json.dumps(about).encode())
            staging.publish()


def similar_pairs(
    vectors: DataFrame, against: DataFrame | None = None, *, model: TfidfModel | None = None, **options: Any
) -> DataFrame:
    """Each document's exact nearest neighbours: id, neighbor_id, rank, score.

    `vectors` has id, indices and values; its other columns come out for both sides. With `against`, the
    neighbours come from those vectors. Keywords are the command's options for pairs; `explain` needs `model`.

        pairs = similar_pairs(vectors, top_k=10, min_score=0.2)
    """
    settings = Settings.from_options(options, [*_SEARCH, "top_k", "unique_pairs", "explain"])
    if against is not None and settings.unique_pairs:
        raise InputError("against does not combine with unique_pairs. Drop one.")
    if settings.top_k == 0:
        raise InputError("top_k 0 asks for no pairs. Pass at least 1.")
    if settings.explain and model is None:
        raise InputError("explain names terms, so it needs the vocabulary. Pass model=.")
    queries = _searchable(vectors, settings)
    index = queries if against is None else _searchable(against, settings)
    pairs = top_k_pairs(queries, index, settings, is_one_corpus=against is None)
    vocabulary = model._vocabulary if model else None
    return finish_pairs(pairs, vectors, vectors if against is None else against, vocabulary, settings)


def duplicate_clusters(vectors: DataFrame, **options: Any) -> DataFrame:
    """id, cluster_id, size: the groups that pairs at `min_score` (or `max_distance`) connect."""
    require_known(options, _SEARCH)
    settings = Settings(**options, clusters=True)
    everyone = _searchable(vectors, settings)
    return clusters_of(vectors, links(everyone, everyone, settings), settings.task_memory)


def _searchable(vectors: DataFrame, settings: Settings) -> Packed:
    if missing := [name for name in ("id", *VECTOR) if name not in vectors.columns]:
        raise InputError(f"The vectors have no column {missing[0]!r}. Pass what `transform` gives.")
    needed = vectors.select("id", *VECTOR, *group_column(vectors, settings))
    packed = Packed.of(for_search(keep(pack_vectors(needed)), replace(settings, within=settings.within and "group")))
    require_distinct_ids(packed.frame)
    return packed
