"""The exact scoring that admits a row, or the twins that it stands for, to a query's best."""

import math
from typing import NamedTuple

from tfidf_spark.kernels.arrays import Array
from tfidf_spark.kernels.jit import kernel, signed, step
from tfidf_spark.kernels.search.best import Best, admit, score_needed
from tfidf_spark.kernels.search.filters import passes
from tfidf_spark.kernels.search.scoring import (
    PRODUCTS,
    SUMMED_OVER_UNION,
    TICKS,
    Rows,
    Rule,
    is_near_half_tick,
    overlap,
    overlap_needed,
    rounded,
    signed_score_of,
    spread,
)
from tfidf_spark.kernels.search.simd import prefetch
from tfidf_spark.kernels.search.twins import Crowds, RarePostings, next_member


class Scorer(NamedTuple):
    """All that it takes to offer a row to a query."""

    rule: Rule
    queries: Rows
    indexed: Rows
    crowds: Crowds
    dense: Array  # This has one query's weights over all terms, and is zero between queries.
    best: Best


@step
def offer(scorer: Scorer, query: int, row: int, shared: float) -> None:
    """Admit a row that has passed the filters and has this overlap with the query, if it is good enough."""
    rule, queries, index, crowds, _, best = scorer
    size, other = queries.sizes[query], index.sizes[row]
    unit = math.sqrt(size) * math.sqrt(other) if rule.measure in PRODUCTS else 1.0
    # The overlap rules out most rows, before any more of them is read.
    if shared < overlap_needed(rule, score_needed(best, query, signed(0)), size, other, other) * unit:
        return
    if crowds.numbers[row] >= 0:
        _offer_crowd(rule, queries, signed(query), index, crowds, signed(crowds.numbers[row]), best)
    else:
        score = signed_score_of(rule.measure, shared, queries, query, index, row)
        admit(best, query, rounded(score), index.id_order[row])


@step
def consider(scorer: Scorer, query: int, row: int) -> None:
    """Offer a row to the query that is spread, unless the filters forbid it."""
    queries, index = scorer.queries, scorer.indexed
    if scorer.rule.is_grouped and index.groups[row] != queries.groups[query]:
        return
    if not scorer.rule.is_filtered or passes(queries, query, index.labels[row], index.times[row]):
        offer(scorer, query, row, overlap(scorer.rule.measure, scorer.dense, index, row))


@step
def fetch_facts(scorer: Scorer, row: int) -> None:
    """Start to fetch all that is read of an indexed row but its entries. `fetch_row` should follow a little later."""
    prefetch(scorer.indexed.offsets, row)
    prefetch(scorer.indexed.sizes, row)
    prefetch(scorer.indexed.id_order, row)
    prefetch(scorer.crowds.numbers, row)


@step
def _rare_terms(index: Rows, row: int, crowds: Crowds) -> tuple[bool, bool]:
    """Whether a row has a rare term, and whether it shares one with the query in the crowds' buffer."""
    has_any = shares_any = False
    for entry in range(index.offsets[row], index.offsets[row + 1]):
        if crowds.is_rare[index.terms[entry]]:
            has_any, shares_any = True, shares_any or crowds.dense[index.terms[entry]] > 0.0
    return has_any, shares_any


@kernel
def _offer_crowd(rule: Rule, queries: Rows, query: int, index: Rows, crowds: Crowds, crowd: int, best: Best) -> None:
    """Offer the twins that pass the filters and share no rare term with the query, in the order of ids.

    They score alike, so after one that fails, all fail. The exception is a *close call*: a sum over both rows' terms
    meets the rare ones in another order for each twin, which can move its last digit. Then every twin is scored.
    """
    spread(queries, query, crowds.dense, 1.0)
    start, end = crowds.starts[crowd], crowds.starts[crowd + 1]
    at, taken, is_close_call = start, 0, False
    while taken <= crowds.most or is_close_call:
        at = at if is_close_call else next_member(queries, query, crowds.tree, at)
        if at >= end:
            break
        row, label, time = signed(crowds.members[at, 0]), crowds.members[at, 1], crowds.members[at, 2]
        at += 1
        has_rare, shares_rare = _rare_terms(index, row, crowds)
        if shares_rare or not passes(queries, query, label, time):
            continue
        shared = overlap(rule.measure, crowds.dense, index, row)
        score = signed_score_of(rule.measure, shared, queries, query, index, row)
        may_differ = has_rare and rule.measure in SUMMED_OVER_UNION and not (taken or is_close_call)
        is_in_reach = score + abs(score) * rule.error + 1 / TICKS >= best.thresholds[query]
        if may_differ and is_in_reach and is_near_half_tick(score, queries, query, index, row):
            at, is_close_call = start, True
        elif admit(best, query, rounded(score), index.id_order[row]):
            taken += 1
        elif not is_close_call:
            break
    spread(queries, query, crowds.dense, 0.0)


@kernel
def search_rare_terms(scorer: Scorer, postings: RarePostings, seen: Array) -> None:
    """Offer each query the crowds' members that share a rare term with it. `seen` starts at -1 for each member."""
    rule, queries, index, crowds, dense, best = scorer
    for query in range(len(best.counts)):
        is_spread = False
        for term in queries.terms[queries.offsets[query] : queries.offsets[query + 1]]:
            for at in postings.members[postings.starts[term] : postings.starts[term + 1]]:
                row, label, time = signed(crowds.members[at, 0]), crowds.members[at, 1], crowds.members[at, 2]
                is_wanted = index.groups[row] == queries.groups[query] and passes(queries, query, label, time)
                if is_wanted and seen[at] != query:
                    if not is_spread:  # Most queries meet no member.
                        spread(queries, query, dense, 1.0)
                    seen[at], is_spread = query, True
                    shared = overlap(rule.measure, dense, index, row)
                    score = signed_score_of(rule.measure, shared, queries, query, index, row)
                    admit(best, query, rounded(score), index.id_order[row])
        if is_spread:
            spread(queries, query, dense, 0.0)


@kernel
def search_all_pairs(scorer: Scorer, chosen: Array, members: Array, starts: Array) -> None:
    """Offer the chosen queries every row of their groups. `members` are in order of group, from these starts."""
    for query in chosen:
        group = scorer.queries.groups[query]
        spread(scorer.queries, query, scorer.dense, 1.0)
        for at in range(starts[group], starts[group + 1]):
            consider(scorer, query, members[at])
        spread(scorer.queries, query, scorer.dense, 0.0)
