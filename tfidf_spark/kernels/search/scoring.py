"""Exact scores, and bounds on them, by the formulas in `kernels/measures.py`.

Kernels know a measure by its *code*, which is its place in that table.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tfidf_spark.kernels.arrays import Array
from tfidf_spark.kernels.jit import kernel, signed, step
from tfidf_spark.kernels.measures import MEASURES
from tfidf_spark.kernels.search.simd import prefetch

BY_CODE = tuple(MEASURES.values())
PRODUCTS = tuple(code for code, measure in enumerate(BY_CODE) if measure.multiplies)
DISTANCES = tuple(code for code, measure in enumerate(BY_CODE) if measure.is_distance)
SUMMED_OVER_UNION = tuple(code for code, measure in enumerate(BY_CODE) if measure.union_term)
ONE_SIDED = tuple(code for code, measure in enumerate(BY_CODE) if not measure.counts_both_losses)
HIGHEST = tuple(0.0 if measure.is_distance else measure.highest for measure in BY_CODE)

TICKS = 1e12
"""Scores are rounded to whole multiples of 1 / TICKS."""
AHEAD = 4
"""Rows that are on their way from memory while one is scored."""


class Rule(NamedTuple):
    """What a search is for."""

    measure: int
    error: float  # Rounding can move a sum over any two rows by at most this share.
    is_grouped: bool
    is_filtered: bool  # It is if labels or times bar any pair.


class Rows(NamedTuple):
    """Sparse rows with ascending terms and positive weights. None that is searched is empty."""

    offsets: Array
    terms: Array
    weights: Array
    sizes: Array
    groups: Array  # `filters.py` describes these three.
    labels: Array
    times: Array
    id_order: Array  # Each row's place in the order of ids, which settles ties.


def compiled(formula: str, code: int = 0) -> Callable[..., float]:
    """One formula of all measures from this code on, as a step that takes a code and a tuple of arguments."""
    if code == len(BY_CODE):
        return step(lambda measure, arguments: math.nan)
    later = compiled(formula, code + 1)
    if (function := getattr(BY_CODE[code], formula)) is None:
        return later
    own: Any = step(function)
    return step(lambda measure, arguments: own(*arguments) if measure == code else later(measure, arguments))


_union_term, _signed_score, _overlap_needed = map(compiled, ("union_term", "signed_score", "overlap_needed"))


@step
def mass(measure: int, weight: float) -> float:
    """What one weight adds to its row's size."""
    return weight * weight if measure in PRODUCTS else weight


@step
def fetch_row(rows: Rows, row: int) -> None:
    """Start to bring a row into the cache."""
    start = signed(rows.offsets[row])
    for entry in range(start, min(signed(rows.offsets[row + 1]), start + 128), 16):
        prefetch(rows.terms, entry)
        prefetch(rows.weights, entry)
        prefetch(rows.weights, entry + 8)


@step
def spread(rows: Rows, row: int, dense: Array, factor: float) -> None:
    """Write a row into a dense vector (factor 1), or wipe it out again (factor 0)."""
    for entry in range(rows.offsets[row], rows.offsets[row + 1]):
        dense[rows.terms[entry]] = rows.weights[entry] * factor


@step
def overlap(measure: int, dense: Array, rows: Rows, row: int) -> float:
    """The overlap of a spread row with another. Terms that are not shared add an exact zero."""
    total = 0.0
    entries = range(rows.offsets[row], rows.offsets[row + 1])
    if measure in PRODUCTS:
        for entry in entries:
            total += dense[rows.terms[entry]] * rows.weights[entry]
    else:
        for entry in entries:
            total += min(dense[rows.terms[entry]], rows.weights[entry])
    return total


@step
def _sum_over_union(measure: int, left: Rows, i: int, right: Rows, j: int) -> float:
    """The sum of the measure's `union_term`, in ascending order of term."""
    at, end = signed(left.offsets[i]), signed(left.offsets[i + 1])
    other, other_end = signed(right.offsets[j]), signed(right.offsets[j + 1])
    total = 0.0
    while at < end and other < other_end:
        in_left, in_right = left.terms[at] <= right.terms[other], right.terms[other] <= left.terms[at]
        a, b = left.weights[at] * in_left, right.weights[other] * in_right
        total += _union_term(measure, (a, b))
        at += in_left
        other += in_right
    for entry in range(at, end):
        total += _union_term(measure, (left.weights[entry], 0.0))
    for entry in range(other, other_end):
        total += _union_term(measure, (0.0, right.weights[entry]))
    return total


@step
def signed_score_of(measure: int, shared: float, left: Rows, i: int, right: Rows, j: int) -> float:
    """The signed score before rounding."""
    union = _sum_over_union(measure, left, i, right, j) if measure in SUMMED_OVER_UNION else 0.0
    return _signed_score(measure, (shared, union, left.sizes[i], right.sizes[j]))


@step
def rounded(signed_score: float) -> float:
    """To 12 decimal places. Past 2⁵³ ticks a float has no finer digits to drop."""
    ticks = signed_score * TICKS
    return np.rint(ticks) / TICKS if abs(ticks) < 2.0**53 else signed_score


@step
def is_near_half_tick(signed_score: float, left: Rows, i: int, right: Rows, j: int) -> bool:
    """Whether the sum behind a signed score, taken in another order, might round to another score."""
    terms = signed(left.offsets[i + 1] - left.offsets[i]) + signed(right.offsets[j + 1] - right.offsets[j])
    ticks = abs(signed_score) * TICKS
    return bool(abs(ticks - np.floor(ticks) - 0.5) <= ticks * rounding_error(terms))


@kernel
def rounding_error(terms: int) -> float:
    """Each addition errs by at most 2⁻⁵³ of its sum. This covers two sums of so many terms, and a few steps more."""
    return (terms + 8) * 2.0**-52


@step
def overlap_needed(rule: Rule, signed_score: float, size: float, least: float, most: float) -> float:
    """A lower bound on the overlap that a row of this size needs, to reach an unrounded signed score.

    The other row's size lies between `least` and `most`. Lowering the score and the sizes allows for rounding.
    """
    shrink = 1.0 - rule.error
    if signed_score > HIGHEST[rule.measure]:
        return math.inf
    lowered = signed_score - abs(signed_score) * rule.error
    return _overlap_needed(rule.measure, (lowered, size, (size + least) * shrink, most))
