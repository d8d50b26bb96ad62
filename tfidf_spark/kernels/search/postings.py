"""The index of the prefix filter: two rows can only be close if they share one of their rarest terms.

The bound. Take terms rarest first, which is from a row's end. At the first term that two rows share, only
some *share* of each row's size is still to come, and the rest is unmatched. That is the row's *loss*, and
each measure has an *allowance* for the two losses. With shares x and y, and sizes A and B:

    cosine      ≤ √(x y)                    loss 1/x − 1     (1 + loss)(1 + loss) ≤ 1/t²
    jaccard     ≤ 1 / (1/x + 1/y − 1)       loss 1/x − 1     loss + loss ≤ 1/t − 1
    dice        ≤ 2 / (1/x + 1/y)           loss 1/x − 1     loss + loss ≤ 2/t − 2
    manhattan   ≥ (1 − x) A + (1 − y) B     loss (1 − x) A   loss + loss ≤ t
    euclidean   likewise, squared           loss (1 − x) A   loss + loss ≤ t²
    containment ≤ x                         loss 1/x − 1     the query's loss ≤ 1/t − 1
    dot         as the cosine, with t over the query's length and the greatest length of a row

Only terms within the allowance are indexed, least loss first. A posting also has a *signature*: a bit for the hash of
each term still to come, and above those bits its *peak*, the largest share of the row that any one bit stands for.
"""

from typing import NamedTuple

import numpy as np

from tfidf_spark.kernels.arrays import Array, offsets_of
from tfidf_spark.kernels.jit import kernel, step
from tfidf_spark.kernels.search.scoring import DISTANCES, ONE_SIDED, Rows, Rule, compiled, mass

MARGIN = 1e-6
"""Shares are raised and losses lowered by this much, far above the error of a sum or of a float32."""
BITS = 56
WHOLE = 190
"""A share of 1 as a byte. Rounding up a share for each bit keeps their sum under 256."""

_allowance = compiled("allowance")


class Postings(NamedTuple):
    """For each term, the rows that have it within their allowance, least loss first."""

    starts: Array
    losses: Array
    signatures: Array
    rows: Array
    filters: Array  # This has the [label, time] of each posting's row, unless those bar no pair.


@kernel
def allowance_for(measure: int, signed_score: float) -> float:
    """What the two losses may come to, for a pair with this unrounded signed score."""
    return _allowance(measure, (min(signed_score, 0.0 if measure in DISTANCES else 1.0),))


@step
def loss_of(measure: int, share: float, size: float) -> float:
    share = min(share + MARGIN, 1.0)
    return ((1.0 - share) * size if measure in DISTANCES else 1.0 / share - 1.0) * (1.0 - MARGIN)


@step
def bit_of(term: int) -> int:
    return ((term * 0x9E3779B1) & 0xFFFFFFFF) * BITS >> 32


def index_prefixes(rule: Rule, floor: float, index: Rows, members: Array, width: int) -> Postings:
    """Postings for every pair whose scaled signed score reaches the floor."""
    keys, signatures, rows = (np.empty(len(index.terms), kind) for kind in (np.int64, np.int64, np.int32))
    # A key has the term above the loss. Floats that are not negative sort as their bits do.
    found = Postings(keys.view(np.uint32), keys.view(np.float32), signatures, rows, np.empty((0, 2), np.int32))
    count = _list_postings(rule.measure, allowance_for(rule.measure, floor), index, members, np.zeros(BITS), found)
    order = np.argsort(keys[:count])
    starts = offsets_of(np.bincount(found.starts[1 : 2 * count : 2], minlength=width)).astype(np.uint32)
    losses = found.losses[::2][order]
    del found, keys
    signatures, rows = signatures[order], rows[order]
    filtered: Array = rows if rule.is_filtered else rows[:0]
    return Postings(starts, losses, signatures, rows, np.column_stack([index.labels[filtered], index.times[filtered]]))


@kernel
def _list_postings(measure: int, allowance: float, index: Rows, members: Array, on_bits: Array, found: Postings) -> int:
    """Fill in the postings row by row, with keys in place of `starts` and `losses`, and return their number."""
    count = 0
    for row in members:
        size, coming, peak, signature = index.sizes[row], 0.0, 0.0, 0
        for entry in range(index.offsets[row], index.offsets[row + 1]):
            bit, added = bit_of(index.terms[entry]), mass(measure, index.weights[entry])
            on_bits[bit] = on_bits[bit] * (signature >> bit & 1) + added
            coming, peak, signature = coming + added, max(peak, on_bits[bit]), signature | 1 << bit
            loss = 0.0 if measure in ONE_SIDED else loss_of(measure, coming / size, size)
            if loss <= allowance:
                found.losses[2 * count], found.starts[2 * count + 1] = min(loss, 1e38), index.terms[entry]
                found.signatures[count] = signature | (int(peak / size * WHOLE) + 1) << BITS
                found.rows[count] = row
                count += 1
    return count
