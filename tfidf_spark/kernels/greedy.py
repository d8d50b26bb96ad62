"""Decide in order of preference which documents stay, from lists of earlier duplicates that may be cut short."""

from tfidf_spark.kernels.arrays import Array
from tfidf_spark.kernels.jit import kernel

KEPT, UNDECIDED, DROPPED = range(3)
"""Of the verdicts that a document's pairs give, the last of these wins."""


@kernel
def decide(later: Array, earlier: Array, ends_full_list: Array, verdicts: Array) -> None:
    """Go on with some pairs, in ascending order of their later end. All verdicts start as KEPT.

    A kept duplicate drops a document. Failing that, it is kept only if all its earlier duplicates are known, and
    known to be dropped.
    """
    for pair, own in enumerate(later):
        other = verdicts[earlier[pair]]
        if other == KEPT:
            verdicts[own] = DROPPED
        elif other == UNDECIDED or ends_full_list[pair]:
            verdicts[own] = max(verdicts[own], UNDECIDED)
