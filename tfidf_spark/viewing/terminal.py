"""Summaries and tables on stdout. A user's text is printed as text: no markup, and no control characters."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tfidf_spark.errors import printable, shortened
from tfidf_spark.output.manifest import Manifest
from tfidf_spark.storage import without_secrets
from tfidf_spark.viewing.document import describe
from tfidf_spark.viewing.output import open_output

_FRACTIONS = ("score", "weight", "precision", "recall", "f1")
_NUMBERS = (*_FRACTIONS, "rank", "k", "threshold", "pairs", "true_pairs")


def show(location: str, name: str | None, most: int, as_json: bool) -> None:
    """Print a run's summary, or one document."""
    with open_output(location) as output:
        found = None if name is None else describe(output, name, most)
    if found is None:
        print(output.manifest.to_json().decode(), end="") if as_json else print_summary(output.manifest, location)
        return
    if as_json:
        _print_json(found)
        return
    facts = {"id": found["id"], **found["kept"], "terms": found["term_count"]}
    if "cluster" in found:
        facts["cluster"] = f"{found['cluster']['cluster_id']}, of size {found['cluster']['size']:,}"
    _print_facts(facts)
    _print_rows("Top terms", found["terms"])
    if "neighbors" in found:
        _print_rows(f"Neighbours by {output.manifest.settings['measure']}", found["neighbors"])


def search(location: str, query: str, most: int, as_json: bool) -> None:
    """Print the best documents for a query."""
    from tfidf_spark.viewing.query import rank_documents  # Only a search needs Numba.

    with open_output(location) as output:
        rows = rank_documents(output, query, most)
    _print_json(rows) if as_json else _print_rows("Best matches", rows)


def evaluate(location: str, gold: str, encoding: str, as_json: bool) -> None:
    """Print how well a run's pairs agree with the true ones."""
    from tfidf_spark.viewing import evaluation  # Only this needs pandas.

    found = evaluation.evaluate(location, gold, encoding)
    if as_json:
        _print_json(asdict(found))
        return
    counts = {"gold pairs": found.gold_pairs, "listed pairs": found.listed_pairs, "in both": found.found_pairs}
    facts = {label: f"{count:,}" for label, count in counts.items()} | {"best threshold": "none"}
    if best := found.best:
        facts["best threshold"] = f"{found.threshold_option} {best.threshold}"
        facts |= {"precision": f"{best.precision:.4f}", "recall": f"{best.recall:.4f}", "F1": f"{best.f1:.4f}"}
    _print_facts(facts)
    for note in found.notes:
        print(printable(note))
    last = len(found.recall_at_k)
    shown = [k for k in found.recall_at_k if k == last or not str(k)[1:].strip("0")]  # The steps grow tenfold.
    _print_rows("Recall at k", [{"k": k, "recall": found.recall_at_k[k]} for k in shown])
    _print_rows(f"By threshold on {found.measure}", [asdict(each) for each in found.thresholds])
    _print_rows("False pairs with the best scores", found.false_pairs)
    _print_rows("Missed pairs (one with no score is not listed)", found.missed_pairs)


def print_summary(manifest: Manifest, location: str) -> None:
    seconds = {"seconds": f"{manifest.seconds['total']:.1f}"} if manifest.seconds else {}
    _print_facts(manifest.summary() | seconds | {"output": without_secrets(location)})
    for note in manifest.notes:
        print(printable(note))


def _print_json(content: object) -> None:
    print(json.dumps(content, indent=2, default=str))


def _print_facts(facts: dict[str, Any]) -> None:
    width = max(map(len, facts))
    for label, value in facts.items():
        print(printable(f"{label:<{width}}  {shortened(str(value), 400)}"))


def _cell(name: str, value: Any) -> Text:
    if name == "shared_terms":
        value = ", ".join(each["term"] for each in value)
    shown = "" if value is None else f"{value:.4f}" if name in _FRACTIONS and isinstance(value, float) else str(value)
    return Text(printable(shown if name in ("id", "neighbor_id") else shortened(shown, 100)))


def _print_rows(title: str, rows: Sequence[dict[str, Any]]) -> None:
    print(f"\n{title}" if rows else f"\n{title}: none")
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in rows[0]:
        table.add_column(Text(printable(name)), justify="right" if name in _NUMBERS else "left", overflow="fold")
    for row in rows:
        table.add_row(*(_cell(name, value) for name, value in row.items()))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)
