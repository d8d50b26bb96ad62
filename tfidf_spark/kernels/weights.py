"""The weighting formulas: weight = tf × idf, then a norm. A new formula is a function and a table entry.

n is a term's count in one document, N the number of documents, df the number that hold the term, and cf its
count in all of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from tfidf_spark.kernels.arrays import Array, Matrix, matrix_of, per_entry, row_sums

Log = Callable[[Array], Array]


@dataclass(frozen=True)
class Weighting:
    """One choice from each table, and the constants of BM25."""

    tf: str
    idf: str
    norm: str
    log_base: str
    k1: float = 1.2
    b: float = 0.75


class Occurrences(NamedTuple):
    """What a tf formula may use. Lengths and highest counts include terms that the vocabulary pruned."""

    n: Array
    counts: Matrix
    rows: Array  # Each document's entries start here in `n`.
    mean_length: float
    weighting: Weighting

    @property
    def length(self) -> Array:
        return per_entry(self.counts.sum(axis=1), self.rows)

    @property
    def highest(self) -> Array:
        return per_entry(self.counts.max(axis=1).toarray().ravel(), self.rows)


class Frequencies(NamedTuple):
    """What an idf formula may use."""

    documents: int
    df: Array
    cf: Array


def _bm25_tf(of: Occurrences, _: Log) -> Array:
    k1, b = of.weighting.k1, of.weighting.b
    return np.asarray(of.n / (of.n + k1 * (1 - b + b * of.length / of.mean_length)))


LOGS: dict[str, Log] = {"2": np.log2, "e": np.log, "10": np.log10}

TF: dict[str, Callable[[Occurrences, Log], Array]] = {
    "count": lambda of, log: of.n,
    "binary": lambda of, log: np.ones_like(of.n),
    "log": lambda of, log: log(of.n + 1),
    "sublinear": lambda of, log: 1 + log(of.n),
    "relative": lambda of, log: of.n / of.length,
    "augmented": lambda of, log: 0.5 + 0.5 * of.n / of.highest,
    "bm25": _bm25_tf,
}

IDF: dict[str, Callable[[Frequencies, Log], Array]] = {
    "none": lambda of, log: np.ones_like(of.df),
    "log": lambda of, log: log(of.documents / of.df),
    "smooth": lambda of, log: log((of.documents + 1) / (of.df + 1)),
    "smooth-plus-one": lambda of, log: log((of.documents + 1) / (of.df + 1)) + 1,
    "probabilistic": lambda of, log: log(np.maximum((of.documents - of.df) / of.df, 1)),
    "bm25": lambda of, log: log(1 + (of.documents - of.df + 0.5) / (of.df + 0.5)),
    "share": lambda of, log: 1 / of.cf,
}

NORMS: dict[str, Callable[[Array, Array], Array | None]] = {
    "none": lambda offsets, weights: None,
    "l1": row_sums,
    "l2": lambda offsets, weights: np.sqrt(row_sums(offsets, weights * weights)),
}

PRESETS = {
    "textbook": Weighting("log", "log", "none", "10"),
    "sublinear": Weighting("sublinear", "log", "none", "10"),
    "classic": Weighting("count", "log", "none", "10"),
    "share": Weighting("count", "share", "none", "10"),
    "counts": Weighting("count", "none", "none", "10"),
    "sklearn": Weighting("count", "smooth-plus-one", "l2", "e"),
    "mllib": Weighting("count", "smooth", "none", "e"),
    "gensim": Weighting("count", "log", "l2", "2"),
    "bm25": Weighting("bm25", "bm25", "none", "e"),
}

PPMI = Weighting("relative", "ppmi", "none", "2")
"""For words: P(context | word) is the relative count, 1 / P(context) stands where idf does, and the weight is
the logarithm of their product, or 0."""


def idf_of(weighting: Weighting, documents: int, df: Array, cf: Array) -> Array:
    """Each term's idf."""
    frequencies = Frequencies(documents, df.astype(np.float64), cf.astype(np.float64))
    return IDF[weighting.idf](frequencies, LOGS[weighting.log_base])


def idf_of_unseen(weighting: Weighting, documents: int) -> float:
    """The idf of a term that a model never saw: that of one occurrence."""
    return float(idf_of(weighting, documents, np.ones(1), np.ones(1))[0])


def weigh(weighting: Weighting, counts: Matrix, indices: Array, idf: Array, mean_length: float) -> Matrix:
    """Vectors from counts, given each column's index in the vocabulary (−1 for none) and its idf."""
    known = np.flatnonzero((indices >= 0) & (idf > 0))
    known = known[np.argsort(indices[known])]
    rows = counts.tocsc()[:, known].tocsr()  # Transposing twice puts each row in order, in linear time.
    log = LOGS[weighting.log_base]
    if rows.nnz:
        occurrences = Occurrences(rows.data.astype(np.float64), counts, rows.indptr, mean_length, weighting)
        rows.data = TF[weighting.tf](occurrences, log) * idf[known][rows.indices]
    if weighting.idf == PPMI.idf:
        # A ratio that is 1 but for rounding must not leave a weight of 1e-16, which would count as a term.
        rows.data = np.where(rows.data > 1 + 1e-12, log(rows.data), 0.0)
        rows.eliminate_zeros()
    if (norms := NORMS[weighting.norm](rows.indptr, rows.data)) is not None:
        rows.data = rows.data / per_entry(norms, rows.indptr)
    return matrix_of(rows.indptr, indices[known][rows.indices], rows.data.astype(np.float64, copy=False), 2**31 - 1)


def weigh_bm25_queries(counts: Matrix, indices: Array, idf: Array) -> Matrix:
    """Queries whose dot product with BM25 weights is the BM25 score: the counts of the terms that have a weight."""
    return weigh(PRESETS["counts"], counts, indices, np.sign(idf), mean_length=1.0)


def sum_fields(fields: Matrix, field_weights: Sequence[float]) -> Matrix:
    """For each document, the weighted sum of its fields at unit length. `fields` has their vectors in turn."""
    count, lengths = len(field_weights), np.sqrt(row_sums(fields.indptr, fields.data * fields.data))
    unit = matrix_of(fields.indptr, fields.indices, fields.data / per_entry(lengths, fields.indptr), fields.shape[1])
    # Rows in order of index are added by a merge, which needs no buffer as wide as the vocabulary. Adding one field
    # after another also fixes the rounding.
    return reduce(add, (unit[place::count] * weight for place, weight in enumerate(field_weights)))
