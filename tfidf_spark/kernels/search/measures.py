"""The five measures, each as a function of two rows' sizes and their overlap.

For cosine and Euclidean distance a row's *size* is Σ a² and the *overlap* of two rows is Σ a·b. For the
others they are Σ a and Σ min(a, b); Dice takes every weight as 1. One search therefore serves all five.
"""

import math
from typing import NamedTuple

import numpy as np

from tfidf_spark.kernels.arrays import Array
from tfidf_spark.kernels.jit import kernel, signed, step

COSINE, EUCLIDEAN, JACCARD, DICE, MANHATTAN = range(5)
MEASURES = {"cosine": COSINE, "jaccard": JACCARD, "dice": DICE, "manhattan": MANHATTAN, "euclidean": EUCLIDEAN}
PRODUCTS = (COSINE, EUCLIDEAN)
DISTANCES = (EUCLIDEAN, MANHATTAN)

TICKS = 1e12
"""Scores are rounded to whole multiples of 1 / TICKS."""


class Rule(NamedTuple):
    """What a search is for."""

    measure: int
    error: float  # The most, as a share, by which rounding can move a sum over any two rows.


class Rows(NamedTuple):
    """Sparse rows with ascending terms and positive weights. None is empty."""

    offsets: Array
    terms: Array
    weights: Array
    sizes: Array
    groups: Array  # Only rows of one group are paired.
    ranks: Array  # Each row's place in the order of ids, which settles ties.


@step
def mass(measure: int, weight: float) -> float:
    """What one weight adds to its row's size."""
    return weight * weight if measure in PRODUCTS else weight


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
    """Σ max(a, b), Σ |a − b| or Σ (a − b)², in ascending order of term."""
    at, end = signed(left.offsets[i]), signed(left.offsets[i + 1])
    other, other_end = signed(right.offsets[j]), signed(right.offsets[j + 1])
    total = 0.0
    while at < end and other < other_end:
        in_left, in_right = left.terms[at] <= right.terms[other], right.terms[other] <= left.terms[at]
        a, b = left.weights[at] * in_left, right.weights[other] * in_right
        total += max(a, b) if measure == JACCARD else mass(measure, abs(a - b))
        at += in_left
        other += in_right
    for entry in range(at, end):
        total += mass(measure, left.weights[entry])
    for entry in range(other, other_end):
        total += mass(measure, right.weights[entry])
    return total


@step
def merit_of(measure: int, shared: float, left: Rows, i: int, right: Rows, j: int) -> float:
    """The unrounded score, negated for a distance, so that more is always better."""
    if measure == COSINE:
        return min(1.0, shared / (math.sqrt(left.sizes[i]) * math.sqrt(right.sizes[j])))
    if measure == DICE:
        return float(2.0 * shared / (left.sizes[i] + right.sizes[j]))
    total = _sum_over_union(measure, left, i, right, j)
    if measure == JACCARD:
        return shared / total
    return -math.sqrt(total) if measure == EUCLIDEAN else -total


@step
def rounded(merit: float) -> float:
    """To 12 decimal places. Past 2⁵³ ticks a float has no finer digits to drop."""
    ticks = merit * TICKS
    return np.rint(ticks) / TICKS if abs(ticks) < 2.0**53 else merit


@step
def is_near_half_tick(merit: float, left: Rows, i: int, right: Rows, j: int) -> bool:
    """Whether the sum behind a merit, taken in another order, might round to another score."""
    terms = signed(left.offsets[i + 1] - left.offsets[i]) + signed(right.offsets[j + 1] - right.offsets[j])
    ticks = abs(merit) * TICKS
    return bool(abs(ticks - np.floor(ticks) - 0.5) <= ticks * rounding_error(terms))


@kernel
def rounding_error(terms: int) -> float:
    """Each addition errs by at most 2⁻⁵³ of its sum. This covers two sums of so many terms, and a few steps more."""
    return (terms + 8) * 2.0**-52


@step
def overlap_needed(rule: Rule, merit: float, size: float, least: float, most: float) -> float:
    """A lower bound on the overlap that a row of this size needs, to reach an unrounded merit.

    The other row's size lies between `least` and `most`. For the products the overlap is that of the two
    rows at unit length. Each formula is the measure solved for the overlap, at the kindest size.
    """
    shrink = 1.0 - rule.error
    if rule.measure == COSINE:
        return merit * shrink
    sizes = (size + least) * shrink
    if rule.measure == JACCARD:  # m / (A + B − m)
        return sizes * merit / (1.0 + merit)
    if rule.measure == DICE:  # 2 m / (A + B)
        return sizes * merit / 2.0
    if merit > 0.0:  # No distance is negative.
        return math.inf
    limit = -merit * (1.0 + rule.error)
    if rule.measure == MANHATTAN:  # A + B − 2 m
        return (sizes - limit) / 2.0
    return (sizes - limit * limit) / (2.0 * math.sqrt(size) * math.sqrt(most))  # A + B − 2 cos √A √B
