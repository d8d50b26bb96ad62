"""A run's counts, and the notes that explain a surprising one."""

from tfidf_spark.job.context import Job
from tfidf_spark.stages.counts import Counts
from tfidf_spark.stages.vocabulary import Vocabulary


def tally(job: Job, counts: list[Counts], vocabulary: Vocabulary) -> None:
    """Complete the job's counts and notes from the tables that it wrote."""
    tables, own = job.tables.tallies, counts[0]
    vectors = tables["vectors"]
    found = {"documents": vectors["rows"], "empty_documents": vectors["empty"], "terms": vocabulary.terms}
    found |= {"weights": vectors["weights"], "null_texts": own.null_texts}
    if "against_vectors" in tables:
        found["against_documents"] = tables["against_vectors"]["rows"]
    if "pairs" in tables:
        found["pairs"] = tables["pairs"]["rows"]
    if "clusters" in tables:
        found |= {"clusters": tables["clusters"]["groups"], "clustered_documents": tables["clusters"]["grouped"]}
    job.counts = found | job.counts | {"has_generated_ids": job.corpora[0].has_generated_ids}

    if job.settings.extend:
        growth = vectors["rows"] / vocabulary.documents - 1
        job.counts["growth_since_fit"] = growth
        job.notes.append(
            f"The corpus has changed by {growth:+.1%} since idf was fitted on {vocabulary.documents:,} documents."
        )
    else:
        job.notes += _why_empty(own, vectors["empty"])
    if "unknown_share" in job.counts:
        job.notes.append(
            f"{job.counts['unknown_share']:.1%} of the words are unknown to the model; "
            f"{job.counts['new_terms']:,} new terms were appended."
        )
    if found.get("pairs") == 0:
        job.notes.append(f"There is no pair: {_why_no_pairs(job, vectors['rows'] - vectors['empty'])}.")


def _why_empty(counts: Counts, empty: int) -> list[str]:
    reasons = {
        "a null text": counts.null_texts,
        "no term": counts.without_terms - counts.null_texts,
        "no weight left: each term is pruned, or is so common that its idf is 0": empty - counts.without_terms,
    }
    return [
        f"{count:,} {'document has' if count == 1 else 'documents have'} {reason}."
        for reason, count in reasons.items()
        if count
    ]


def _why_no_pairs(job: Job, with_weights: int) -> str:
    settings = job.settings
    if with_weights < (1 if settings.against else 2):
        return "too few documents have any weight"
    place = " in one group" if settings.within else ""
    if settings.threshold:
        return f"no two documents{place} reach the threshold of {settings.threshold:g}"
    return f"no two documents{place} have a weight for the same term"
