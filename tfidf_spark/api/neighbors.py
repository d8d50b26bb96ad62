"""The pipeline's steps after the vectors, for vectors from anywhere."""

from typing import Any

from pyspark.sql import DataFrame

from tfidf_spark.api.calls import python_call, spark_frame
from tfidf_spark.api.model import TfidfModel
from tfidf_spark.dataflow.blocks import Materialized
from tfidf_spark.errors import InputError
from tfidf_spark.messages import each_corpus
from tfidf_spark.pipeline import for_search, pairs_of
from tfidf_spark.settings import A_FRAME, Settings
from tfidf_spark.stages.clusters import clusters_of, links
from tfidf_spark.stages.given_pairs import listed_pairs
from tfidf_spark.stages.groups import searchable
from tfidf_spark.stages.ids import require_distinct_ids
from tfidf_spark.stages.pairs import finished_pairs
from tfidf_spark.stages.vectors import VECTOR, require_one_model, vector_blocks

_SEARCH = ["measure", "min_score", "max_distance", "within", "across", "before", "task_memory"]


@python_call
def similar_pairs(
    vectors: DataFrame,
    against: DataFrame | None = None,
    *,
    pairs: DataFrame | None = None,
    model: TfidfModel | None = None,
    **options: Any,
) -> DataFrame:
    """Each document's exact nearest neighbours: id, neighbor_id, rank, score.

    `vectors` has id, indices and values; its other columns come out for both sides. With `against`, the
    neighbours come from those vectors. With `pairs`, a frame of id and neighbor_id, just those are scored.
    Other keywords are the command's options for pairs; `explain` needs `model`.

        pairs = similar_pairs(vectors, top_k=10, min_score=0.2)
    """
    options = options if model else {"explain": 0} | options  # A recipe must not ask for what needs a model.
    options |= {name: A_FRAME for name, frame in (("against", against), ("pairs", pairs)) if frame is not None}
    settings = _settings(options, "against", "pairs", "top_k", "unique_pairs", "one_to_one", "explain", "recall")
    if settings.top_k == 0:
        raise InputError("top_k=0 asks for no pairs. Pass at least 1.")
    if settings.explain and model is None:
        raise InputError("explain names terms, so it needs the vocabulary. Pass model=.")
    frames = [spark_frame(each) for each in (vectors, against) if each is not None]
    require_one_model(*(each.schema for each in frames), model=(model._vocabulary, model.settings) if model else None)
    corpora = each_corpus(frames, settings, _blocks)
    listed = None if pairs is None else listed_pairs(spark_frame(pairs))
    found, _ = pairs_of(for_search(corpora, settings), listed, model._vocabulary if model else None, settings)
    return finished_pairs(found, corpora, settings).to_rows()


@python_call
def duplicate_clusters(vectors: DataFrame, **options: Any) -> DataFrame:
    """id, cluster_id, size: the groups that pairs at `min_score` (or `max_distance`) connect."""
    settings = _settings({**options, "clusters": True}, "clusters")
    blocks = _blocks(spark_frame(vectors), settings)
    [everyone] = searchable([blocks], settings)
    return clusters_of(blocks.to_rows("id"), links(everyone, everyone, settings), settings.task_memory)


def _settings(options: dict[str, Any], *allowed: str) -> Settings:
    if str(options.get("measure")).lower() == "bm25":
        raise InputError(
            "The measure bm25 weighs its queries in its own way, so it starts from texts. "
            "Call `run(queries, against=documents, measure='bm25')`."
        )
    return Settings.from_options(options, [*_SEARCH, *allowed])


def _blocks(vectors: DataFrame, settings: Settings) -> Materialized:
    if missing := [name for name in ("id", *VECTOR) if name not in vectors.columns]:
        raise InputError(f"The vectors have no column {missing[0]!r}. Pass what `transform` gives.")
    blocks = vector_blocks(vectors)
    require_distinct_ids(blocks, settings.task_memory)
    return blocks
