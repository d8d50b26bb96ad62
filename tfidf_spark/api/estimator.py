"""The estimator. A saved Pipeline finds it by this module's name, so it must stay here."""

from typing import Any

from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame

from tfidf_spark.analysis import analyzer_for
from tfidf_spark.api.calls import python_call
from tfidf_spark.api.model import TfidfModel, count_documents
from tfidf_spark.api.params import FITTING, READING, TfidfParams
from tfidf_spark.errors import InputError
from tfidf_spark.pipeline import vocabulary_of
from tfidf_spark.settings import OPTIONS, Settings


class Tfidf(Estimator[TfidfModel], TfidfParams, DefaultParamsReadable["Tfidf"], DefaultParamsWritable):
    """Fits a tf-idf model. Keywords are the command's options for documents, terms and weights, and each is a Param.

    By default a term's weight is log10(n + 1) × log10(N / df):

        model = Tfidf(weighting="textbook").fit(docs)
        vectors = model.transform(docs)

    With `features_column`, the model is a stage for a `pyspark.ml` Pipeline: it needs no id, and `transform`
    adds that column, of MLlib vectors, to all the others.
    """

    @python_call
    def __init__(self, *, features_column: str | None = None, **options: Any) -> None:
        super().__init__()
        self._setDefault(features_column=None, **{name: OPTIONS[name].default for name in (*READING, *FITTING)})
        self.setParams(**options, **({"features_column": features_column} if features_column else {}))
        analyzer_for(self.settings)  # Options that cannot work are refused in the line that gives them.

    @property
    @python_call
    def settings(self) -> Settings:
        """The options that are set, over those of any recipe."""
        settings = Settings.from_options(self._given(), [*READING, *FITTING])
        if settings.weighting == "ppmi":
            raise InputError("The weighting ppmi is for `tfidf-spark words`. Choose another.")
        return self._suited_to_features(settings)

    @python_call
    def _fit(self, dataset: DataFrame) -> TfidfModel:
        settings = self.settings
        analyzer = analyzer_for(settings)
        counts = count_documents(dataset, analyzer, settings, self._features)
        vocabulary, _ = vocabulary_of([counts], None, settings)
        # As in Spark's own stages, the model has its estimator's uid, so that one param map addresses both.
        return TfidfModel(settings, analyzer, vocabulary, self._features, (dataset, counts))._resetUid(self.uid)
