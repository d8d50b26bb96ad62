"""How well the job's pairs agree with public judged sets: python -m benchmarks.quality DATA."""

import csv
import logging
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

import tfidf_spark
from tfidf_spark.job.session import job_session
from tfidf_spark.settings import Settings

Run = Callable[..., list[dict[str, Any]]]


def _judged(path: Path) -> list[tuple[str, ...]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(map(tuple, csv.reader(file)))[1:]


def lee(run: Run, data: Path) -> float:
    """Pearson's r with the mean ratings. The background documents count towards idf."""
    scores = {(pair["id"], pair["neighbor_id"]): pair["score"] for pair in run(data / "lee/*.parquet", top_k=349)}
    rated = _judged(data / "lee/human_similarity.csv")
    return float(np.corrcoef([scores.get((a, b), 0) for a, b, _ in rated], [float(row[2]) for row in rated])[0, 1])


def cranfield(run: Run, data: Path) -> float:
    """nDCG@10, where any grade above 0 is relevant."""
    relevant = defaultdict(set)
    for query, document, grade in _judged(data / "cranfield/qrels.csv"):
        if int(grade) > 0:
            relevant[query].add(document)
    gains, found = 1 / np.log2(np.arange(2, 12)), defaultdict[str, float](float)
    for pair in run(data / "cranfield/queries.parquet", against=data / "cranfield/docs.parquet", top_k=10):
        found[pair["id"]] += gains[pair["rank"] - 1] * (pair["neighbor_id"] in relevant[pair["id"]])
    return float(
        np.mean([found[query] / gains[: len(documents)].sum() for query, documents in relevant.items() if documents])
    )


def _top_1(pairs: list[dict[str, Any]], gold: set[tuple[str, ...]], asked: set[str]) -> float:
    return sum((pair["id"], pair["neighbor_id"]) in gold for pair in pairs) / len(asked)


def matching(folder: str, side: str) -> Callable[[Run, Path], float]:
    """Of one side's records that have a match, the share whose best neighbour is one."""

    def score(run: Run, data: Path) -> float:
        docs, gold = data / folder / "docs.parquet", set(_judged(data / folder / "gold_pairs.csv"))
        pairs = run(docs, where=f"source = '{side}'", against=docs, against_where=f"source != '{side}'", top_k=1)
        return _top_1(pairs, gold, {row[0] for row in gold})

    return score


def xquad(run: Run, data: Path) -> list[float]:
    """For each language, the share of questions whose best paragraph is their own."""
    queries, gold, shares = (data / "xquad/queries.parquet", {row[:2] for row in _judged(data / "xquad/qrels.csv")}, [])
    for each in pq.read_table(queries).group_by("lang").aggregate([("id", "list")]).to_pylist():
        where = f"lang = '{each['lang']}'"
        pairs = run(queries, where=where, against=data / "xquad/docs.parquet", against_where=where, top_k=1)
        shares.append(_top_1(pairs, gold, set(each["id_list"])))
    return shares


def main() -> None:
    data = Path(sys.argv[1])
    sets = {
        "Lee": lee,
        "Cranfield": cranfield,
        "DBLP→ACM": matching("dblp_acm", "dblp"),
        "Abt→Buy": matching("abt_buy", "abt"),
    }
    with tempfile.TemporaryDirectory() as name, job_session(Settings()) as spark:
        logging.disable(logging.INFO)

        def runner(recipe: dict[str, Any]) -> Run:
            def run(source: Path, **options: Any) -> list[dict[str, Any]]:
                tfidf_spark.run(source, f"{name}/out", spark=spark, overwrite=True, **recipe | options)
                return list(pq.read_table(f"{name}/out/pairs").to_pylist())

            return run

        for label, recipe in {"defaults": {}, "--stem english": {"stem": "english"}}.items():
            print(
                label,
                *(f"{title} {score(runner(recipe), data):.3f}" for title, score in sets.items()),
                sep="  ",
                flush=True,
            )
        for name_of_recipe in ("products", "names"):
            ranking = runner({"recipe": name_of_recipe, "min_score": None})
            scores = (f"{title} {sets[title](ranking, data):.3f}" for title in ("DBLP→ACM", "Abt→Buy"))
            print(f"--recipe {name_of_recipe}", *scores, sep="  ", flush=True)
        shares = xquad(runner({}), data)
        print(f"defaults  XQuAD mean {np.mean(shares):.3f}, worst {min(shares):.3f}")


if __name__ == "__main__":
    main()
