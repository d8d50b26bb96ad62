"""Each feature's time on a sample of a corpus, in one warm session: python -m benchmarks.features CORPUS [ROWS]."""

import json
import logging
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.corpora import sampled, saved
from tfidf_spark import Tfidf, similar_pairs
from tfidf_spark.job.execute import execute
from tfidf_spark.job.session import job_session
from tfidf_spark.settings import Settings

_CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyzTIW", "абцдефгхийклмнопэрстувшщызТИШ")


def _as_chinese(text: str) -> str:
    """Two characters for each word, with no spaces."""
    codes = (sum(word.encode()) * 31 + len(word) * 977 + ord(word[0]) * 7919 for word in text.split())
    return "".join(chr(0x4E00 + code % 3000) + chr(0x4E00 + code // 3000 % 3000) for code in codes) + "。"


def _inputs(table: pa.Table, folder: Path) -> dict[str, Path]:
    texts, rows = table["text"].to_pylist(), np.arange(len(table))
    variants = {
        "plain": texts,
        "cyrillic": [text.translate(_CYRILLIC) for text in texts],
        "chinese": list(map(_as_chinese, texts)),
        "template": [f"your order has been shipped to customer c{row}" for row in rows],
        "copies": texts[:1000] + texts[:1] * (len(texts) - 1000),
    }
    groups = {"one": rows // len(rows), "tiny": rows // 3}
    paths = {
        name: saved(pa.table({"id": table["id"], "text": each, **groups}), folder / f"{name}.parquet")
        for name, each in variants.items()
    }
    paths |= {name: folder / name for name in ("all.csv", "all.jsonl", "files")}
    pyarrow.csv.write_csv(table, paths["all.csv"])
    paths["all.jsonl"].write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    paths["files"].mkdir()
    for number in range(20_000):
        (paths["files"] / f"{number}.txt").write_text(" ".join(texts[number::20_000]))
    return paths


def _cases(paths: dict[str, Path]) -> list[tuple[str, dict[str, Any]]]:
    plain: list[dict[str, Any]] = [
        {},  # Once to warm the session,
        {},  # and once to compare with.
        *({"measure": name} for name in ("jaccard", "dice", "manhattan", "euclidean")),
        *({"top_k": k} for k in (1, 100, 1000)),
        {"ngram_range": (1, 2)},
        {"analyzer": "char"},
        {"stem": "english", "stop_words": "english"},
        {"token_pattern": r"\b\w\w+\b"},
        {"against": paths["plain"]},
        {"within": "one"},
        {"within": "tiny"},
        {"explain": 3},
        {"keywords": 5},
        {"clusters": True, "min_score": 0.8},
        {"context": "document", "min_df": 5},
        {"context": 4, "weighting": "ppmi", "min_df": 5},
    ]
    others = [(name, {"weighting": "sklearn"} if name == "template" else {}) for name in paths if name != "plain"]
    return [*(("plain", options) for options in plain), *others]


def main() -> None:
    with tempfile.TemporaryDirectory() as name, job_session(Settings()) as spark:
        paths = _inputs(
            sampled(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 50_000).select(["id", "text"]), Path(name)
        )
        logging.disable(logging.INFO)
        for source, options in _cases(paths):
            kind, given = "words" if "context" in options else "documents", {**options, "overwrite": True}
            seconds = execute(kind, str(paths[source]), f"{name}/out", given, spark).manifest.seconds
            print(f"{seconds['total']:6.1f} s, pairs {seconds['pairs']:5.1f} s  {source} {options}", flush=True)
        started, docs = time.perf_counter(), spark.read.parquet(str(paths["plain"]))
        similar_pairs(Tfidf().fit(docs).transform(docs)).write.parquet(f"{name}/api")
        print(f"{time.perf_counter() - started:6.1f} s  the Python API")


if __name__ == "__main__":
    main()
