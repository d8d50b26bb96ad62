"""`search OUTPUT QUERY`: the query is analysed, weighed and scored as a document of a `--model` run would be."""

from typing import Any

import numpy as np
import pyarrow as pa

from tfidf_spark.analysis import count_query
from tfidf_spark.errors import InputError, listed
from tfidf_spark.kernels.arrays import Matrix, from_lists, row_sums
from tfidf_spark.kernels.weights import idf_of_unseen, weigh, weigh_bm25_queries
from tfidf_spark.viewing.output import Output


def rank_documents(output: Output, text: str, most: int) -> list[dict[str, Any]]:
    """The best documents for a query: by cosine, or by the sum of their weights if those are BM25's."""
    if output.manifest.kind != "documents":
        raise InputError("Only an output of `run` can be searched. For a word's neighbours, use `show OUTPUT WORD`.")
    settings = output.manifest.stored_settings()
    is_bm25 = settings.formulas.tf == "bm25"
    documents = "against_vectors" if settings.has_bm25_queries else "vectors"
    query = _query_vector(output, text, is_bm25)
    dense = np.zeros(max(output.manifest.model.terms, int(query.indices.max()) + 1))
    dense[query.indices] = query.data
    length = np.sqrt(row_sums(query.indptr, query.data**2))

    best: list[pa.Table] = []
    kept = output.kept(documents)
    for batch in output.batches(documents, ["id", "indices", "values", *kept]):
        (offsets, indices), (_, weights) = from_lists(batch["indices"]), from_lists(batch["values"])
        sums = row_sums(offsets, dense[indices] * weights)
        found = np.flatnonzero(sums)
        if not is_bm25:
            sums[found] /= length * np.sqrt(row_sums(offsets, weights * weights)[found])
        table = pa.table(batch).select(["id", *kept]).take(found).add_column(1, "score", [np.round(sums[found], 12)])
        best = [pa.concat_tables([*best, table]).sort_by([("score", "descending"), ("id", "ascending")])[:most]]
    return [{"rank": rank, **row} for table in best for rank, row in enumerate(table.to_pylist(), 1)]


def _query_vector(output: Output, text: str, as_counts: bool) -> Matrix:
    model, settings = output.manifest.model, output.manifest.stored_settings()
    counts, found = count_query(text, settings, model.stop_words)
    terms = found.to_pylist()
    known = {row["term"]: row for row in output.rows("vocabulary", "term", terms, ["term", "index", "idf"])}
    if not any(row["idf"] > 0 for row in known.values()):
        cause = "is so common that its idf is 0" if known else "is in the vocabulary"
        start = "Each known word of the query" if known else "No word of the query"
        raise InputError(f"{start} {cause} (its terms: {listed(terms, 10)}). Try other words.")
    pruned = (
        {row["term"] for row in output.rows("pruned", "term", terms)} if "pruned" in output.manifest.tables else set()
    )
    unseen = sorted(set(terms) - set(known) - pruned)
    idf = idf_of_unseen(settings.formulas, model.documents)
    known |= {term: {"index": index, "idf": idf} for index, term in enumerate(unseen, model.terms)}
    indices, idfs = (
        np.array([known[term][key] if term in known else -1 for term in terms]) for key in ("index", "idf")
    )
    if as_counts:
        return weigh_bm25_queries(counts, indices, idfs)
    return weigh(settings.formulas, counts, indices, idfs, model.mean_length)
