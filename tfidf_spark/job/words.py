"""`tfidf-spark words`: a vector for each word, and its most similar words."""

from dataclasses import replace

from tfidf_spark.job.context import Job
from tfidf_spark.job.run import write_neighbors, write_vectors
from tfidf_spark.job.tally import tally
from tfidf_spark.stages.vocabulary import Vocabulary, document_frequencies, fit_vocabulary
from tfidf_spark.stages.words import word_vectors


def words_stages(job: Job) -> Vocabulary:
    """corpus → counts → the words → their counts by context → vectors → top-k pairs."""
    settings, counts = job.settings, job.read_and_count()
    with job.progress.stage("vocabulary", "counting each word's contexts"), job.checking_ids(counts):
        of_documents = (
            replace(settings, weighting="counts", smoothing=None) if settings.weighting == "ppmi" else settings
        )
        words = fit_vocabulary(document_frequencies(counts), counts, of_documents)
        word_counts, contexts, weighed = word_vectors(
            job.corpora[0].documents, counts[0], words, job.analyzer, settings
        )
        job.tables.write_model(contexts)
    with job.progress.stage("vectors", "weighing the contexts"):
        vectors = write_vectors(job, [[weighed]])
    write_neighbors(job, vectors, contexts)
    tally(job, [word_counts], contexts)
    job.counts["source_documents"] = counts[0].documents
    return contexts
