"""The line from a corpus to its pairs, which the command and the Python API share."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from pyspark.sql import DataFrame

from tfidf_spark.dataflow.blocks import Blocks, Materialized, to_blocks
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.messages import each_corpus
from tfidf_spark.settings import Settings
from tfidf_spark.stages.clusters import clusters_of, links, links_from_pairs
from tfidf_spark.stages.counts import Counts, count_terms
from tfidf_spark.stages.frequencies import document_frequencies
from tfidf_spark.stages.given_pairs import scored_pairs
from tfidf_spark.stages.groups import searchable
from tfidf_spark.stages.ids import require_distinct_ids
from tfidf_spark.stages.increments import Change, find_change, updated_links, updated_pairs
from tfidf_spark.stages.keywords import top_terms
from tfidf_spark.stages.pairs import finished_pairs, top_k_pairs
from tfidf_spark.stages.vectors import weigh_counts
from tfidf_spark.stages.vocabulary import Vocabulary, fit_vocabulary, no_documents, with_new_terms
from tfidf_spark.stages.words import word_vectors

Stage = Callable[[str, str], AbstractContextManager[None]]
"""Runs a stage, given its name and what it does, so that the caller can show and time it."""


@dataclass(frozen=True)
class Base:
    """What a run takes besides its documents: an earlier run's model and tables, and lists of ids."""

    model: Vocabulary | None = None
    tables: Mapping[str, DataFrame] = field(default_factory=dict)
    removed: DataFrame | None = None  # These are the ids to take out, as text.
    listed: DataFrame | None = None  # These are the pairs to score, as text.


@dataclass(frozen=True)
class Computed:
    """A run's tables, and what its summary is made from."""

    tables: dict[str, Materialized]
    vocabulary: Vocabulary
    counts: Counts  # These are of the rows that `vectors` has from INPUT.
    facts: dict[str, float]


def documents_pipeline(
    corpora: list[DataFrame], base: Base, analyzer: Analyzer, settings: Settings, stage: Stage
) -> Computed:
    """corpus → counts → df by term → idf → join back to counts → vectors → top-k pairs, for INPUT and any OTHER."""
    with stage("counts", "counting terms"):
        counts = each_corpus(corpora, settings, lambda documents, own: counts_of(documents, analyzer, own))
    with stage("vocabulary", "aggregating df by term, and idf"):
        vocabulary, facts = vocabulary_of(counts[1:] if settings.has_bm25_queries else counts, base.model, settings)
    with stage("vectors", "joining idf back to the counts"):
        vectors = [weigh_counts(counts[0], vocabulary, settings, settings.has_bm25_queries).materialize()]
        vectors += [weigh_counts(other, vocabulary, settings).materialize() for other in counts[1:]]
        change = find_change(base.tables["vectors"], vectors[0], base.removed, settings) if settings.extend else None
    tables = _tables([change.vectors] if change else vectors, vocabulary, base, change, settings, stage)
    return Computed(tables, vocabulary, counts[0], facts | (change.counts if change else {}))


def words_pipeline(
    corpora: list[DataFrame], base: Base, analyzer: Analyzer, settings: Settings, stage: Stage
) -> Computed:
    """corpus → counts → the words → their counts by context → vectors → top-k pairs."""
    with stage("counts", "counting terms"):
        counts = counts_of(corpora[0], analyzer, settings)
    with stage("vocabulary", "counting each word's contexts"):
        plain = replace(settings, weighting="counts", smoothing=None) if settings.weighting == "ppmi" else settings
        words, _ = vocabulary_of([counts], None, plain)
        word_counts, contexts, weighed = word_vectors(corpora[0], counts, words, analyzer, settings)
    with stage("vectors", "weighing the contexts"):
        vectors = weighed.materialize()
    tables = _tables([vectors], contexts, base, None, settings, stage)
    return Computed(tables, contexts, word_counts, {"source_documents": counts.documents})


def counts_of(documents: DataFrame, analyzer: Analyzer, settings: Settings, may_be_empty: bool = False) -> Counts:
    """The term counts of documents whose ids are unique."""
    counts = count_terms(documents, analyzer, settings.task_memory)
    if not (counts.documents or may_be_empty or settings.extend):
        raise no_documents(settings)
    require_distinct_ids(counts.blocks, settings.task_memory)
    return counts


def vocabulary_of(
    counts: list[Counts], model: Vocabulary | None, settings: Settings
) -> tuple[Vocabulary, dict[str, float]]:
    """A vocabulary fitted on these counts; or a model grown by their new terms, with facts about those."""
    frequencies = document_frequencies(counts, settings.task_memory)
    if model is None:
        return fit_vocabulary(frequencies, counts, settings), {}
    grown, unknown = with_new_terms(model, frequencies, settings)
    tokens = sum(each.tokens for each in counts)
    return grown, {"new_terms": grown.terms - model.terms, "unknown_share": unknown / max(1, tokens)}


def pairs_of(
    vectors: list[Materialized], listed: DataFrame | None, vocabulary: Vocabulary | None, settings: Settings
) -> Blocks:
    """Each document's nearest, or else the pairs that are listed."""
    if listed is None:
        return top_k_pairs(vectors, vocabulary, settings)
    return scored_pairs(listed, vectors, vocabulary, settings)


def _tables(
    vectors: list[Materialized],
    vocabulary: Vocabulary,
    base: Base,
    change: Change | None,
    settings: Settings,
    stage: Stage,
) -> dict[str, Materialized]:
    """The vocabulary, the vectors, and the tables that follow from them."""
    tables = model_tables(vocabulary) | dict(zip(("vectors", "against_vectors"), vectors, strict=False))
    searched, pairs = vectors, None
    if settings.top_k:
        with stage("pairs", "finding each document's nearest"):
            searched = searchable(vectors, settings)
            if change:
                finished = updated_pairs(base.tables["pairs"], change, searched[0], vocabulary, settings)
            else:
                pairs = pairs_of(searched, base.listed, vocabulary, settings).materialize()
                finished = finished_pairs(pairs, vectors, settings)
            tables["pairs"] = finished.materialize()
    if settings.clusters:
        with stage("clusters", "connecting duplicates"):
            [everyone] = searched if settings.top_k else searchable(vectors, settings)
            if change:
                found = updated_links(base.tables["clusters"], change, everyone, settings)
            elif pairs and settings.pairs:
                found = pairs.to_rows("id", "neighbor_id")
            else:
                found = links_from_pairs(pairs, everyone, settings) if pairs else links(everyone, everyone, settings)
            clusters = clusters_of(vectors[0].to_rows("id"), found, settings.task_memory)
            tables["clusters"] = to_blocks(clusters).materialize()
    if settings.keywords:
        with stage("keywords", "choosing keywords"):
            tables["keywords"] = top_terms(
                vectors[0], vocabulary, settings.keywords, settings.task_memory
            ).materialize()
    return tables


def model_tables(vocabulary: Vocabulary) -> dict[str, Materialized]:
    return {"vocabulary": vocabulary.blocks} | ({"pruned": vocabulary.pruned} if vocabulary.pruned else {})
