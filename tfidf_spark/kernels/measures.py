"""The measures, one entry each. The search compiles these formulas; this module itself needs no Numba.

Every measure is a function of two rows' *sizes* and their *overlap*. Where a measure multiplies weights, a row's size
is Σ a² and the overlap is Σ a·b. Otherwise they are Σ a and Σ min(a, b). A *signed score* is a similarity, or a
distance negated, so that more is always better.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Measure:
    """All that differs between measures. In the formulas, `a` and `b` are the sizes of the query and the other row."""

    is_distance: bool
    is_symmetric: bool  # Clusters and unique pairs need this.
    multiplies: bool
    highest: float = 1.0  # No similarity is above this.
    is_binary: bool = False  # Every weight counts as 1.
    ignores_length: bool = False  # Scaling a row changes no score, so rows of any size may share a tile.

    # Some scores lose digits if they are derived from the overlap, so they sum this over both rows' terms.
    union_term: Callable[[float, float], float] | None = None
    signed_score: Callable[[float, float, float, float], float]  # It takes the overlap, that sum, a and b.
    # What turns one term's overlap into its part of a similarity, or into what it takes off a distance.
    contribution: Callable[[float, float, float], float]  # It takes the overlap, a and b.

    # The measure solved for the overlap, at the kindest size of the other row. It takes the signed score, a, the
    # least a + b, and the greatest b. Where weights multiply, it is the overlap of the two rows at unit length.
    overlap_needed: Callable[[float, float, float, float], float]
    # What two rows may lose together and still reach a signed score; `search/prefix.py` has the argument.
    allowance: Callable[[float], float]
    allowance_left: Callable[[float, float], float] = lambda allowance, loss: allowance - loss
    counts_both_losses: bool = True  # Otherwise the other row may have any number of further terms for nothing.
    # The allowance takes the signed score over this, which is a function of a and the greatest b.
    scale: Callable[[float, float], float] = lambda a, b: 1.0

    @property
    def sign(self) -> float:
        """A score times this is a signed score."""
        return -1.0 if self.is_distance else 1.0


_COSINE = Measure(
    is_distance=False,
    is_symmetric=True,
    multiplies=True,
    ignores_length=True,
    signed_score=lambda overlap, union, a, b: min(1.0, overlap / (math.sqrt(a) * math.sqrt(b))),
    contribution=lambda overlap, a, b: 1.0 / (math.sqrt(a) * math.sqrt(b)),
    overlap_needed=lambda score, a, both, b: score,
    allowance=lambda score: 1.0 / (score * score) - 1.0,
    allowance_left=lambda allowance, loss: (allowance - loss) / (1.0 + loss),
)
_DOT = replace(  # This is the cosine times both lengths.
    _COSINE,
    highest=math.inf,
    ignores_length=False,
    signed_score=lambda overlap, union, a, b: overlap,
    contribution=lambda overlap, a, b: 1.0,
    overlap_needed=lambda score, a, both, b: score / (math.sqrt(a) * math.sqrt(b)),
    scale=lambda a, b: math.sqrt(a) * math.sqrt(b),
)

MEASURES = {
    "cosine": _COSINE,
    "jaccard": Measure(  # This is overlap / (a + b − overlap).
        is_distance=False,
        is_symmetric=True,
        multiplies=False,
        union_term=lambda x, y: max(x, y),
        signed_score=lambda overlap, union, a, b: overlap / union,
        contribution=lambda overlap, a, b: 1.0 / (a + b - overlap),
        overlap_needed=lambda score, a, both, b: both * score / (1.0 + score),
        allowance=lambda score: 1.0 / score - 1.0,
    ),
    "dice": Measure(
        is_distance=False,
        is_symmetric=True,
        multiplies=False,
        is_binary=True,
        signed_score=lambda overlap, union, a, b: 2.0 * overlap / (a + b),
        contribution=lambda overlap, a, b: 2.0 / (a + b),
        overlap_needed=lambda score, a, both, b: both * score / 2.0,
        allowance=lambda score: 2.0 / score - 2.0,
    ),
    "manhattan": Measure(  # This is a + b − 2 overlap.
        is_distance=True,
        is_symmetric=True,
        multiplies=False,
        union_term=lambda x, y: abs(x - y),
        signed_score=lambda overlap, union, a, b: -union,
        contribution=lambda overlap, a, b: 2.0,
        overlap_needed=lambda score, a, both, b: (both + score) / 2.0,
        allowance=lambda score: -score,
    ),
    "euclidean": Measure(  # Its square is a + b − 2 cos √a √b.
        is_distance=True,
        is_symmetric=True,
        multiplies=True,
        union_term=lambda x, y: (x - y) * (x - y),
        signed_score=lambda overlap, union, a, b: -math.sqrt(union),
        contribution=lambda overlap, a, b: 2.0,
        overlap_needed=lambda score, a, both, b: (both - score * score) / (2.0 * math.sqrt(a) * math.sqrt(b)),
        allowance=lambda score: score * score,
    ),
    "dot": _DOT,
    "containment": Measure(  # This is how much of the query is in the other row.
        is_distance=False,
        is_symmetric=False,
        multiplies=False,
        signed_score=lambda overlap, union, a, b: overlap / a,
        contribution=lambda overlap, a, b: 1.0 / a,
        overlap_needed=lambda score, a, both, b: score * a,
        allowance=lambda score: 1.0 / score - 1.0,
        counts_both_losses=False,
    ),
    "bm25": replace(_DOT, is_symmetric=False),  # Queries hold their counts, and the other rows their BM25 weights.
}
