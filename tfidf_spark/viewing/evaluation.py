"""`evaluate`: how well a run's pairs agree with the true ones, and at which threshold they agree best."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from tfidf_spark.errors import InputError, listed
from tfidf_spark.kernels.measures import MEASURES
from tfidf_spark.viewing.gold import ENDS, Gold, read_gold
from tfidf_spark.viewing.judging import (
    EXAMPLES,
    Found,
    TruePairs,
    corpora_of,
    count_listed,
    find,
    is_ordered,
    known_ids,
    sign_of,
)
from tfidf_spark.viewing.output import Output, open_output

_MOST_STEPS = 20


@dataclass(frozen=True)
class Quality:
    """The pairs that a threshold keeps, and how good they are."""

    threshold: float
    pairs: int
    true_pairs: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate --json` prints."""

    measure: str
    threshold_option: str
    gold_pairs: int
    gold_rows_left_out: dict[str, int]
    listed_pairs: int
    found_pairs: int
    best: Quality | None  # There is none if no true pair is listed.
    recall_at_k: dict[int, float]
    thresholds: list[Quality]
    false_pairs: list[dict[str, Any]]
    missed_pairs: list[dict[str, Any]]
    notes: list[str]


def evaluate(output: str | os.PathLike[str], gold: str | os.PathLike[str], encoding: str = "utf-8") -> Evaluation:
    """Judge the output of a run by a file of true pairs. F1 at the best threshold is `.best.f1`."""
    with open_output(os.fspath(output)) as opened:
        _require_pairs(opened)
        return _evaluate(opened, read_gold(os.fspath(gold), encoding))


def _require_pairs(output: Output) -> None:
    if output.manifest.kind == "dedupe":
        raise InputError(
            "An output of `dedupe` has only each dropped document's match, not all pairs. "
            "Evaluate a `run` with the same options for terms and measure."
        )
    if output.manifest.kind == "model":
        raise InputError("A saved model has no pairs. Name the output of a run.")
    if "pairs" not in output.manifest.tables:
        raise InputError("That output has no pairs/. Run its job again with a --top-k above 0.")


def _evaluate(output: Output, gold: Gold) -> Evaluation:
    truth, settings = _true_pairs(output, gold), output.manifest.stored_settings()
    found, sign = find(output, truth), sign_of(output)
    listed_pairs, best, steps = _qualities(output, found)
    least = sign * best.threshold if best else -math.inf
    false = [(*ends, sign * score) for ends, score in found.best_false.items() if score >= least]
    is_listed = np.isfinite(found.scores)
    missed = np.flatnonzero(~is_listed | (found.scores < least))
    # These are spread from the nearest miss to the pairs that are not listed at all.
    missed = missed[np.argsort(-found.scores[missed], kind="stable")]
    missed = missed[np.linspace(0, len(missed) - 1, min(EXAMPLES, len(missed))).round().astype(int)]
    ranks = np.bincount(found.ranks[is_listed].astype(int), minlength=found.last_rank + 1)[1:]
    return Evaluation(
        measure=settings.measure,
        threshold_option="--max-distance" if settings.is_distance else "--min-score",
        gold_pairs=len(truth.keys),
        gold_rows_left_out=truth.left_out,
        listed_pairs=listed_pairs,
        found_pairs=int(is_listed.sum()),
        best=best,
        recall_at_k=dict(enumerate((ranks.cumsum() / len(truth.keys)).tolist(), 1)),
        thresholds=steps,
        false_pairs=_examples(output, false[:EXAMPLES]),
        missed_pairs=_examples(
            output, [(*truth.ends_of(at), sign * float(found.scores[at]) if is_listed[at] else None) for at in missed]
        ),
        notes=_notes(output, gold, truth, int(is_listed.sum())),
    )


def _true_pairs(output: Output, gold: Gold) -> TruePairs:
    names = [pa.array(gold.names)]
    if not gold.is_named and all(len(known_ids(output, table, names)) for table in set(corpora_of(output))):
        raise InputError(f"GOLD starts with a pair, {listed(gold.names)}. Put the line id,neighbor_id above it.")
    truth = TruePairs(output, gold.ends)
    if len(truth.keys):
        return truth
    if truth.left_out["with_itself"]:
        raise InputError("GOLD pairs this run's documents only with themselves. To match two corpora, use --against.")
    if len(TruePairs(output, gold.ends[::-1]).keys):
        raise InputError(f"No pair of GOLD is in this run, but its columns look swapped. {_which_is_which(gold)}")
    theirs = [next(output.batches(table, ["id"]), {"id": pa.array([])})["id"] for table in corpora_of(output)]
    samples = dict.fromkeys(each for ids in theirs for each in ids[:2].to_pylist())
    raise InputError(
        f"No pair of GOLD has both ids in this run. It has ids such as {listed(truth.unknown_ids)}, and the run has "
        f"{listed(samples)}. Give GOLD the ids of the run's --id-column."
    )


def _which_is_which(gold: Gold) -> str:
    return f"Put INPUT's ids under {gold.names[0]!r}, and OTHER's under {gold.names[1]!r}."


def _qualities(output: Output, found: Found) -> tuple[int, Quality | None, list[Quality]]:
    """The number of distinct pairs, their quality at the best threshold, and at round ones from the strictest."""
    settings, sign = output.manifest.stored_settings(), sign_of(output)
    measure = MEASURES[settings.measure]
    # The run lists nothing past its own threshold, so nothing is known there.
    loosest = -math.inf if settings.threshold is None else sign * settings.threshold
    is_bounded = not measure.is_distance and math.isfinite(measure.highest)
    steps = [sign * step for step in _round_steps(measure.highest if is_bounded else found.greatest_score)]
    true_scores = np.sort(found.scores[np.isfinite(found.scores)])
    # Only a true pair raises F1, so the best threshold keeps one as its last.
    thresholds = np.unique([-math.inf, *steps, *true_scores])
    pairs, next_worse = count_listed(output, thresholds)
    true = len(true_scores) - np.searchsorted(true_scores, thresholds)
    f1 = 2 * true / (pairs + len(found.scores))

    def quality(at: int, threshold: float) -> Quality:
        shares = true[at] / pairs[at], true[at] / len(found.scores), f1[at]
        return Quality(sign * threshold + 0.0, int(pairs[at]), int(true[at]), *map(float, shares))

    best = None
    if len(true_scores):
        at = int(np.flatnonzero(f1 == f1.max())[-1])
        best = quality(at, _shortest_between(float(next_worse[at]), float(thresholds[at]), loosest))
    places = {step: int(np.searchsorted(thresholds, step)) for step in sorted(steps, reverse=True) if step >= loosest}
    return int(pairs[0]), best, [quality(at, step) for step, at in places.items() if pairs[at]]


def _round_steps(greatest: float) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten, from 0 to the greatest score or just past it."""
    top = Decimal(greatest or 1)
    sizes = (Decimal(digit).scaleb((top / _MOST_STEPS).adjusted()) for digit in (1, 2, 5, 10))
    size = next(size for size in sizes if size * _MOST_STEPS >= top)
    return [float(size * count) for count in range(math.ceil(top / size) + 1)]


def _shortest_between(worse: float, score: float, loosest: float) -> float:
    """A threshold that is short to type, and keeps this score but not the worse one."""
    cuts = (float(Context(digits, ROUND_FLOOR).create_decimal(repr(score))) for digits in range(2, 17))
    return next((cut for cut in cuts if cut > worse and cut >= loosest), score)


def _examples(output: Output, pairs: Sequence[tuple[Any, Any, float | None]]) -> list[dict[str, Any]]:
    """Pairs with both sides' kept columns."""
    examples = [dict(zip((*ENDS, "score"), pair, strict=True)) for pair in pairs]
    for end, table in zip(ENDS, corpora_of(output), strict=True):
        if examples and (kept := output.kept(table)):
            rows = output.rows(table, "id", [example[end] for example in examples], ["id", *kept])
            documents = {row["id"]: row for row in rows}
            for example in examples:
                example |= {end.removesuffix("id") + name: documents[example[end]][name] for name in kept}
    return examples


def _notes(output: Output, gold: Gold, truth: TruePairs, found: int) -> list[str]:
    reasons = {
        "unknown": f"an id is empty or not in the run, such as {listed(truth.unknown_ids)}",
        "with_itself": "a document is paired with itself",
        "repeated": "the pair stands in another row too",
    }
    notes = [
        f"{count:,} of GOLD's {len(gold.ends[0]):,} rows {'is' if count == 1 else 'are'} left out: {reasons[name]}."
        for name, count in truth.left_out.items()
        if count
    ]
    if not gold.is_named:
        notes.append(f"GOLD's columns {gold.names[0]!r} and {gold.names[1]!r} are taken for id and neighbor_id.")
    if gold.other_names:
        notes.append(f"Every row of GOLD counts as a true pair, whatever it has under {listed(gold.other_names)}.")
    # Where both corpora number their rows, swapped columns still hold known ids.
    if (
        is_ordered(output)
        and 2 * found < len(gold.ends[0])
        and len((swapped := TruePairs(output, gold.ends[::-1])).keys)
    ):
        more = int(np.isfinite(find(output, swapped).scores).sum())
        if more > 2 * found:
            notes.append(f"GOLD's columns look swapped: the other way, {more:,} are found. {_which_is_which(gold)}")
    return notes
