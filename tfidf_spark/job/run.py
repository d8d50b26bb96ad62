"""`tfidf-spark run`: from a corpus to its vocabulary, vectors and pairs."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tfidf_spark.job.context import Job
from tfidf_spark.job.extend import extended_links, extended_pairs, find_change, with_earlier_vectors
from tfidf_spark.job.tally import tally
from tfidf_spark.stages.clusters import clusters_of, links, links_beside
from tfidf_spark.stages.counts import Counts
from tfidf_spark.stages.folders import Folder
from tfidf_spark.stages.frames import keep, union_of
from tfidf_spark.stages.increments import Change
from tfidf_spark.stages.keywords import top_terms
from tfidf_spark.stages.packing import VECTOR, Packed, searchable, with_types
from tfidf_spark.stages.pairs import finish_pairs, for_search, top_k_pairs
from tfidf_spark.stages.vectors import vector_files, weigh_counts
from tfidf_spark.stages.vocabulary import Vocabulary, document_frequencies, fit_vocabulary, with_new_terms


def run_stages(job: Job) -> Vocabulary:
    """corpus → counts → df by term → idf → join back to counts → vectors → top-k pairs."""
    counts = job.read_and_count()
    with job.progress.stage("vocabulary", "aggregating df by term, and idf"), job.checking_ids(counts):
        frequencies = document_frequencies(counts)
        vocabulary = _idf(job, frequencies, counts)
        job.tables.write_model(vocabulary)
    with job.progress.stage("vectors", "joining idf back to the counts"):
        weighed = [weigh_counts(each, vocabulary, job.settings) for each in counts]
        change = find_change(job, weighed[0], counts[0].entries) if job.settings.extend else None
        corpora = [with_earlier_vectors(job, change)] if change else [[each] for each in weighed]
        sides = write_vectors(job, corpora)
    write_neighbors(job, sides, vocabulary, change)
    tally(job, counts, vocabulary)
    return vocabulary


def _idf(job: Job, frequencies: DataFrame, counts: list[Counts]) -> Vocabulary:
    if job.previous is None:
        return fit_vocabulary(frequencies, counts, job.settings)
    model = job.previous.vocabulary()
    vocabulary, unknown = with_new_terms(model, frequencies, counts, job.settings)
    job.counts["new_terms"] = vocabulary.terms - model.terms
    job.counts["unknown_share"] = unknown / max(1, sum(each.tokens for each in counts))
    return vocabulary


def write_vectors(job: Job, corpora: list[list[DataFrame]]) -> list[Packed]:
    """Write the packed vectors of INPUT and OTHER, each given in parts. Return them as a search reads them, if any."""
    named = list(zip(("vectors", "against_vectors"), corpora, strict=False))
    if job.settings.searches:
        return [_written_for_search(job, name, parts) for name, parts in named]
    for name, parts in named:
        job.tables.write_vectors(name, parts)
    return []


def _written_for_search(job: Job, name: str, parts: list[DataFrame]) -> Packed:
    """The search reads the very files if its tasks can. Else the packed vectors are kept: Spark reads lists slowly."""
    tables, needed = job.tables, for_search(parts[0], job.settings)
    path = tables.folder / name if tables.folder and not job.settings.within else None
    folder = Folder.of(path, with_types(needed, VECTOR))
    parts = parts if folder else [keep(union_of(parts))]
    tables.write_vectors(name, parts)
    rows, empty, weights = (tables.tallies[name][key] for key in ("rows", "empty", "weights"))
    if folder is None:
        return Packed(for_search(parts[0], job.settings), rows - empty, weights)
    folder = folder.then(searchable)
    frame = folder.frame(job.spark, vector_files(weights, rows, job.spark), needed.schema)
    return Packed(frame, rows - empty, weights, folder)


def write_neighbors(job: Job, sides: list[Packed], vocabulary: Vocabulary, change: Change | None = None) -> None:
    """The tables that follow from the vectors: pairs, clusters and keywords."""
    settings, stage, vectors = job.settings, job.progress.stage, job.tables.frames["vectors"]
    others = job.tables.frames.get("against_vectors", vectors)
    if sides:
        queries, index = sides[0], sides[-1]
    if settings.top_k and change:
        extended_pairs(job, change, vectors, queries, vocabulary)
    elif settings.top_k:
        with stage("pairs", "finding each document's nearest"):
            pairs = top_k_pairs(queries, index, settings, is_one_corpus=others is vectors)
            job.tables.write_pairs([finish_pairs(pairs, vectors, others, vocabulary, settings)])
    if settings.clusters:
        with stage("clusters", "connecting duplicates"):
            found = extended_links(job, change, queries) if change else _links(job, queries)
            is_grouped = F.col("size") > 1
            leads = is_grouped & (F.col("id") == F.col("cluster_id"))
            clusters = clusters_of(vectors, found, settings.task_memory)
            job.tables.write("clusters", clusters, grouped=F.count_if(is_grouped), groups=F.count_if(leads))
    if settings.keywords:
        with stage("keywords", "choosing keywords"):
            job.tables.write("keywords", top_terms(vectors, vocabulary, settings.keywords, settings.task_memory))


def _links(job: Job, everyone: Packed) -> DataFrame:
    if not job.settings.top_k:
        return links(everyone, everyone, job.settings)
    return links_beside(job.tables.stored("pairs"), everyone, job.scratch, job.settings)
