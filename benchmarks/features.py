"""Each feature's time on samples of a corpus, through one interface, beside that of a plain run."""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.corpora import sampled, saved
from benchmarks.harness import manifest_of, measure, module
from tfidf_spark.job.execute import execute
from tfidf_spark.job.session import job_session
from tfidf_spark.settings import Settings, flag

Options = dict[str, Any]
Interface = Callable[[str, Path, Path, Options], object]

_JOBS = {"run": "run_tfidf.py", "dedupe": "run_dedupe.py"}


def _write_inputs(table: pa.Table, folder: Path) -> None:
    texts, rows = table["text"].to_pylist(), np.arange(len(table))
    columns = {"title": [text[:30] for text in texts], "half": rows % 2, "tiny": rows // 3, "row": rows}
    variants = {
        "plain": texts,
        "template": [f"your order has been shipped to customer c{row}" for row in rows],
        "copies": texts[:1000] + texts[:1] * (len(texts) - 1000),
    }
    for name, each in variants.items():
        saved(pa.table({"id": table["id"], "text": each, **columns}), folder / f"{name}.parquet")
    saved(pa.table({"id": table["id"], "text": [text.split() for text in texts]}), folder / "terms.parquet")
    saved(pa.table({"id": table["id"], "neighbor_id": table["id"].take(rows[::-1])}), folder / "pairs.parquet")
    saved(pa.table({"id": table["id"], "text": texts[::-1], **columns})[::100], folder / "batch.parquet")
    pyarrow.csv.write_csv(table, folder / "all.csv")
    (folder / "all.jsonl").write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    (folder / "files").mkdir()
    for number in range(files := len(texts) // 10):
        (folder / f"files/{number}.txt").write_text(" ".join(texts[number::files]), "utf-8")


def _cases(folder: Path) -> dict[str, tuple[str, str, Options]]:
    """Each one's command, input and options. The first is the plain run, on whose output some others build."""
    plain, earlier = str(folder / "plain.parquet"), str(folder / "plain")
    runs: dict[str, Options] = {
        "plain": {},
        **{name: {"measure": name} for name in ("jaccard", "dice", "manhattan", "euclidean", "dot", "containment")},
        "bm25": {"measure": "bm25", "against": plain},
        "top 100": {"top_k": 100},
        "bigrams": {"ngram_range": (1, 2)},
        "characters": {"analyzer": "char"},
        "stems": {"stem": "russian", "stop_words": "english"},
        "token pattern": {"token_pattern": r"\b\w\w+\b"},
        "strip html": {"strip_html": True},
        "names recipe": {"recipe": "names"},
        "field weights": {"text_column": ("title", "text"), "field_weights": (1, 0.3)},
        "against": {"against": plain},
        "one to one": {"against": plain, "one_to_one": True},
        "listed pairs": {"pairs": str(folder / "pairs.parquet")},
        "within": {"within": "tiny"},
        "across": {"across": "half"},
        "before": {"before": "row"},
        "recall": {"recall": 0.9},
        "explain": {"explain": 3},
        "keywords": {"keywords": 5},
        "clusters": {"clusters": True, "min_score": 0.8},
        "report": {"report": True},
        "model": {"model": earlier},
        "sync": {"extend": earlier, "sync": True},
    }
    inputs = {"template": "template.parquet", "copies": "copies.parquet", "csv": "all.csv", "jsonl": "all.jsonl"}
    return {
        **{name: ("run", "plain.parquet", options) for name, options in runs.items()},
        **{name: ("run", source, {"weighting": "sklearn"}) for name, source in inputs.items()},
        "text files": ("run", "files", {}),
        "pretokenized": ("run", "terms.parquet", {"pretokenized": True}),
        "extend": ("run", "batch.parquet", {"extend": earlier}),
        "words": ("words", "plain.parquet", {"context": 4, "weighting": "ppmi", "min_df": 5}),
        "dedupe": ("dedupe", "plain.parquet", {}),
    }


def _as_flags(options: Options) -> list[object]:
    flags: list[object] = []
    for name, value in options.items():
        if name == "text_column":
            flags += [part for each in value for part in (flag(name), each)]
        else:
            flags += [flag(name), *(value if isinstance(value, tuple) else [] if value is True else [value])]
    return flags


def _interface(name: str, stack: ExitStack) -> Interface:
    if name == "command":
        return lambda command, source, out, options: module("tfidf_spark", command, source, out, *_as_flags(options))
    if name == "spark-submit":
        submit = Path(sys.executable).with_name("spark-submit"), "--conf", "spark.ui.enabled=false"
        return lambda command, source, out, options: measure(
            *submit, Path(__file__).parent.parent / "jobs" / _JOBS[command], source, out, *_as_flags(options)
        )
    spark, kinds = stack.enter_context(job_session(Settings())), {"run": "documents"}
    return lambda command, source, out, options: execute(
        kinds.get(command, command), str(source), str(out), options, spark
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--rows", type=int, nargs="+", default=[4000, 40_000])
    parser.add_argument("--interface", choices=["python", "command", "spark-submit"], default="python")
    parser.add_argument("--only", nargs="+", metavar="FEATURE", help="just these, and the plain run")
    given = parser.parse_args()
    with ExitStack() as stack:
        run = _interface(given.interface, stack)
        for rows in given.rows:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            _write_inputs(sampled(given.corpus, rows).select(["id", "text"]), folder)
            for turn in range(2 * (given.interface == "python")):  # These warm the session.
                run("run", folder / "plain.parquet", folder / f"warm-up{turn}", {})
            seconds = {}
            for name, (command, source, options) in _cases(folder).items():
                has_script = command in _JOBS or given.interface != "spark-submit"
                if name not in ("plain", *(given.only or [name])) or not has_script:
                    continue
                started = time.perf_counter()
                run(command, folder / source, folder / name, options)
                seconds[name], counts = time.perf_counter() - started, manifest_of(folder / name)["counts"]
                sizes = f"{counts.get('weights', 0):>11,} weights {counts.get('pairs', 0):>10,} pairs"
                ratio = seconds[name] / seconds["plain"]
                print(f"{rows:>7,} {name:<14}{seconds[name]:6.1f} s {ratio:5.1f}x {sizes}", flush=True)


if __name__ == "__main__":
    main()
