"""Fill a run's staging folder, check it, and publish it."""

from collections.abc import Mapping

from tfidf_spark.dataflow.blocks import Materialized
from tfidf_spark.errors import InputError
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.output.manifest import MANIFEST, Manifest, ModelFacts
from tfidf_spark.output.publishing import Staging
from tfidf_spark.output.stored import find_damage
from tfidf_spark.output.tables import NOT_SHARED, write_table
from tfidf_spark.stages.vocabulary import Vocabulary


def write_tables(staging: Staging, tables: Mapping[str, Materialized]) -> None:
    for name, table in tables.items():
        staging.begin_writing()
        write_table(table, staging.storage.uri(f"{staging.output}/{name}"))


def publish(staging: Staging, manifest: Manifest) -> None:
    """Swap the staged output in, if its files hold the rows that were computed."""
    if damage := find_damage(staging.storage, staging.output, manifest):
        raise InputError(f"Nothing was published, because {damage}. {NOT_SHARED}")
    staging.storage.write(f"{staging.output}/{MANIFEST}", manifest.to_json())
    staging.publish()


def model_facts(vocabulary: Vocabulary | None, analyzer: Analyzer) -> ModelFacts:
    if vocabulary is None:
        return ModelFacts(0, 0.0, 0, list(analyzer.stop_words))
    sizes = vocabulary.documents, vocabulary.mean_length, vocabulary.terms
    return ModelFacts(*sizes, list(analyzer.stop_words), list(vocabulary.fingerprints))
