"""The line from a corpus to its pairs, which the command and the Python API share."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cache

from pyspark.sql import DataFrame

from tfidf_spark.dataflow.blocks import Blocks, Materialized, to_blocks
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.messages import each_corpus
from tfidf_spark.search.buckets import with_shared_terms
from tfidf_spark.settings import Settings
from tfidf_spark.stages.clusters import clusters_of, links, links_from_pairs
from tfidf_spark.stages.counts import Counts, count_terms
from tfidf_spark.stages.duplicates import find_duplicates, that_may_pair
from tfidf_spark.stages.fingerprints import can_do_without_vocabulary, vectors_that_may_pair
from tfidf_spark.stages.frequencies import document_frequencies
from tfidf_spark.stages.given_pairs import scored_pairs
from tfidf_spark.stages.groups import searchable
from tfidf_spark.stages.ids import require_distinct_ids
from tfidf_spark.stages.increments import Change, find_change, updated_links, updated_pairs
from tfidf_spark.stages.keywords import top_terms
from tfidf_spark.stages.pairs import finished_pairs, nearest_pairs, with_named_terms
from tfidf_spark.stages.preference import with_preference
from tfidf_spark.stages.recall import announce_cost, pairs_at_recall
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
    vocabulary: Vocabulary | None  # `dedupe` has none.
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
    tables, found = _tables([change.vectors] if change else vectors, vocabulary, base, change, settings, stage)
    return Computed(tables, vocabulary, counts[0], facts | found)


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
    tables, found = _tables([vectors], contexts, base, None, settings, stage)
    return Computed(tables, contexts, word_counts, {"source_documents": counts.documents} | found)


def dedupe_pipeline(
    corpora: list[DataFrame], _: Base, analyzer: Analyzer, settings: Settings, stage: Stage
) -> Computed:
    """corpus → counts → df by term → the vectors that may pair → the duplicates among them."""
    with stage("counts", "counting terms"):
        analyzer = replace(analyzer, keeps_short_texts=True, gives_fingerprints=can_do_without_vocabulary(settings))
        counts = counts_of(with_preference(corpora[0], settings), analyzer, settings)
    with stage("vocabulary", "aggregating df by term, and joining it back to the counts"):
        if analyzer.gives_fingerprints or not counts.tokens:
            vectors = vectors_that_may_pair(counts, settings)
        else:
            vocabulary = vocabulary_of([counts], None, settings)[0]
            vectors = that_may_pair(weigh_counts(counts, vocabulary, settings), vocabulary.shared_terms, settings)
    with stage("duplicates", "finding the duplicates"):
        duplicates = find_duplicates(vectors, settings).materialize()
    return Computed({"duplicates": duplicates}, None, counts, {})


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


def _tables(
    vectors: list[Materialized],
    vocabulary: Vocabulary,
    base: Base,
    change: Change | None,
    settings: Settings,
    stage: Stage,
) -> tuple[dict[str, Materialized], dict[str, float]]:
    """The vocabulary, the vectors and the tables that follow from them, with facts about those."""
    tables = model_tables(vocabulary) | dict(zip(("vectors", "against_vectors"), vectors, strict=False))
    facts: dict[str, float] = dict(change.counts) if change else {}
    # The vocabulary tells which terms are in just one document only if it was fitted on all of these.
    shared_terms = None if base.model or settings.has_bm25_queries else vocabulary.shared_terms
    searched, pairs = cache(lambda: for_search(vectors, settings, shared_terms)), None
    if settings.top_k:
        with stage("pairs", "finding each document's nearest"):
            if change:
                finished = updated_pairs(base.tables["pairs"], change, searched()[0], vocabulary, settings)
            else:
                found, facts = pairs_of(searched(), base.listed, vocabulary, settings)
                finished = finished_pairs(pairs := found.materialize(), vectors, settings)
            tables["pairs"] = finished.materialize()
    if settings.clusters:
        with stage("clusters", "connecting duplicates"):
            edges = _links(searched()[0], pairs, base, change, settings)
            clusters = clusters_of(vectors[0].to_rows("id"), edges, settings.task_memory)
            tables["clusters"] = to_blocks(clusters).materialize()
    if settings.keywords:
        with stage("keywords", "choosing keywords"):
            keywords = top_terms(vectors[0], vocabulary, settings.keywords, settings.task_memory)
            tables["keywords"] = keywords.materialize()
    return tables, facts


def for_search(vectors: list[Materialized], settings: Settings, shared_terms: int | None = None) -> list[Materialized]:
    """The vectors as the search reads them, with what is known about them."""
    both = zip(searchable(vectors, settings), vectors, strict=True)
    return [with_shared_terms(replace(each, tallies=whole.tallies), shared_terms) for each, whole in both]


def pairs_of(
    vectors: list[Materialized], listed: DataFrame | None, vocabulary: Vocabulary | None, settings: Settings
) -> tuple[Blocks, dict[str, float]]:
    """Each document's nearest, or else the pairs that are listed; and their recall, if one was stated."""
    if listed is not None:
        return scored_pairs(listed, vectors, vocabulary, settings), {}
    if settings.recall < 1:
        pairs, recall = pairs_at_recall(vectors, settings)
        return with_named_terms(pairs, vocabulary, settings.task_memory), {"recall": recall}
    announce_cost(vectors[0], vectors[-1], settings)
    pairs = nearest_pairs(vectors[0], vectors[-1], settings, is_one_corpus=len(vectors) == 1)
    return with_named_terms(pairs, vocabulary, settings.task_memory), {}


def _links(
    everyone: Materialized, pairs: Materialized | None, base: Base, change: Change | None, settings: Settings
) -> DataFrame:
    """Links that connect what the pairs at the threshold do. What is known already is not searched for again."""
    if change:
        return updated_links(base.tables["clusters"], change, everyone, settings)
    if pairs and settings.pairs:
        return pairs.to_rows("id", "neighbor_id")
    if pairs and settings.recall == 1 and not settings.before:  # There only one end lists a pair.
        return links_from_pairs(pairs, everyone, settings)
    return links(everyone, everyone, settings)


def model_tables(vocabulary: Vocabulary) -> dict[str, Materialized]:
    return {"vocabulary": vocabulary.blocks} | ({"pruned": vocabulary.pruned} if vocabulary.pruned else {})
