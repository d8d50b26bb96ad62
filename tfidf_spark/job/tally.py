"""A run's counts, and the notes that explain a surprising one."""

from typing import Any

from pyspark.sql import functions as F

from tfidf_spark.dataflow.blocks import Materialized
from tfidf_spark.dataflow.frames import totals
from tfidf_spark.output.manifest import ROW_COUNTS
from tfidf_spark.pipeline import Computed
from tfidf_spark.settings import Settings
from tfidf_spark.stages.counts import Counts
from tfidf_spark.stages.vocabulary import Vocabulary


def counts_of(computed: Computed) -> dict[str, Any]:
    """The manifest's counts."""
    tables, read = computed.tables, computed.counts
    counts: dict[str, Any] = {ROW_COUNTS[name]: tables[name].rows for name in ROW_COUNTS if name in tables}
    if computed.vocabulary is None:
        return {
            "documents": read.documents,
            "empty_documents": read.without_terms,
            "null_texts": read.null_texts,
        } | counts
    vectors = tables["vectors"]
    counts |= {"empty_documents": vectors.tallies["empty"], "weights": vectors.tallies["weights"]}
    counts |= {"terms": computed.vocabulary.terms, "null_texts": read.null_texts}
    if "clusters" in tables:
        grouped = tables["clusters"].map_tables(lambda table: table.filter(table["size"].to_numpy() > 1)).to_rows()
        counts |= totals(
            grouped, clusters=F.count_if(F.col("id") == F.col("cluster_id")), clustered_documents=F.count("*")
        )
    if "added" in computed.facts:
        counts["growth_since_fit"] = _growth(vectors, computed.vocabulary)
    return counts | computed.facts


def notes_on(computed: Computed, settings: Settings) -> list[str]:
    """The summary's remarks."""
    if (vocabulary := computed.vocabulary) is None:
        return [
            f"{note[:-1]}, and so no duplicate."
            for note in _why_empty(computed.counts, computed.counts.without_terms, settings)
        ]
    facts, vectors, notes = computed.facts, computed.tables["vectors"], []
    if unknown := facts.get("not_found_to_remove"):
        notes.append(f"{unknown:,} of the ids to remove are not in the earlier run.")
    if settings.extend:
        growth, fitted = _growth(vectors, vocabulary), vocabulary.documents
        notes.append(f"The corpus has changed by {growth:+.1%} since idf was fitted on {fitted:,} documents.")
    else:
        notes += _why_empty(computed.counts, vectors.tallies["empty"], settings)
    if facts.get("recall", 1) < settings.recall:
        notes.append("The measured recall is below the stated one. A sample varies by chance; state more to be sure.")
    if "unknown_share" in facts:
        notes.append(
            f"{facts['unknown_share']:.1%} of the words are unknown to the model; "
            f"{facts['new_terms']:,} new terms were appended."
        )
    if "pairs" in computed.tables and not computed.tables["pairs"].rows:
        notes.append(f"There is no pair: {_why_no_pairs(settings, vectors.rows - vectors.tallies['empty'])}.")
        if not (settings.model or settings.extend) and (common := _weightless_terms(vocabulary)):
            notes.append(
                f"{common:,} of the terms weigh 0, because so many of the documents have them. "
                "With --weighting sklearn every term counts."
            )
    return notes


def _growth(vectors: Materialized, vocabulary: Vocabulary) -> float:
    return vectors.rows / vocabulary.documents - 1


def _weightless_terms(vocabulary: Vocabulary) -> int:
    return vocabulary.blocks.to_rows("idf").where(F.col("idf") == 0).count()


def _why_empty(counts: Counts, empty: int, settings: Settings) -> list[str]:
    dropped = "pruned or not in OTHER" if settings.has_bm25_queries else "pruned"
    reasons = {
        "a null text": counts.null_texts,
        "no term": counts.without_terms - counts.null_texts,
        f"no weight left: each term is {dropped}, or is so common that its idf is 0": empty - counts.without_terms,
    }
    return [
        f"{count:,} {'document has' if count == 1 else 'documents have'} {reason}."
        for reason, count in reasons.items()
        if count
    ]


def _why_no_pairs(settings: Settings, with_weights: int) -> str:
    if settings.pairs:
        return "none of those listed reaches the threshold" if settings.threshold is not None else "--pairs lists none"
    if with_weights < (1 if settings.against else 2):
        return "too few documents have any weight"
    place = " that may pair" if settings.across or settings.before else " in one group" if settings.within else ""
    if settings.threshold:
        return f"no two documents{place} reach the threshold of {settings.threshold:g}"
    return f"no two documents{place} have a weight for the same term"
