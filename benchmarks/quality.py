"""How well the job's pairs agree with public judged sets: python -m benchmarks.quality DATA [PART ...].

The parts are ranking, retrieval and matching. F1 is at the best threshold, which is chosen on the gold pairs.
"""

import csv
import logging
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import bm25s
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import Stemmer
from string_grouper import match_strings

import tfidf_spark
from tfidf_spark.job.session import job_session
from tfidf_spark.kernels.matching import matched
from tfidf_spark.output.manifest import MANIFEST, Manifest
from tfidf_spark.settings import Settings
from tfidf_spark.viewing.evaluation import evaluate

Run = Callable[..., list[dict[str, Any]]]

FIELD_WEIGHTS = {
    "abt_buy": {"name": 1, "description": 0.3},
    "amazon_google": {"title": 1, "description": 0.3, "manufacturer": 0.5},
    "dblp_acm": {"title": 1, "authors": 0.5, "year": 0.5},
}


def _judged(path: Path) -> list[tuple[str, ...]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(map(tuple, csv.reader(file)))[1:]


def lee(run: Run, data: Path) -> float:
    """Pearson's r with the mean ratings. The background documents count towards idf."""
    scores = {(pair["id"], pair["neighbor_id"]): pair["score"] for pair in run(data / "lee/*.parquet", top_k=349)}
    rated = _judged(data / "lee/human_similarity.csv")
    return float(np.corrcoef([scores.get((a, b), 0) for a, b, _ in rated], [float(row[2]) for row in rated])[0, 1])


def cranfield(run: Run, data: Path) -> float:
    return _ndcg(run(data / "cranfield/queries.parquet", against=data / "cranfield/docs.parquet", top_k=10), data)


def _ndcg(pairs: list[dict[str, Any]], data: Path) -> float:
    """nDCG@10 on Cranfield, where any grade above 0 is relevant."""
    relevant = defaultdict(set)
    for query, document, grade in _judged(data / "cranfield/qrels.csv"):
        if int(grade) > 0:
            relevant[query].add(document)
    gains, found = 1 / np.log2(np.arange(2, 12)), defaultdict[str, float](float)
    for pair in pairs:
        found[pair["id"]] += gains[pair["rank"] - 1] * (pair["neighbor_id"] in relevant[pair["id"]])
    return float(
        np.mean([found[query] / gains[: len(documents)].sum() for query, documents in relevant.items() if documents])
    )


def _top_1(pairs: list[dict[str, Any]], gold: set[tuple[str, ...]], asked: set[str]) -> float:
    return sum((pair["id"], pair["neighbor_id"]) in gold for pair in pairs) / len(asked)


def top_1(folder: str, side: str) -> Callable[[Run, Path], float]:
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


def ranking(run: Run, data: Path, _: Path) -> None:
    sets = {
        "Lee": lee,
        "Cranfield": cranfield,
        "DBLP→ACM": top_1("dblp_acm", "dblp"),
        "Abt→Buy": top_1("abt_buy", "abt"),
    }
    for label, options in {"defaults": {}, "--stem english": {"stem": "english"}}.items():
        _print(label, {title: score(partial(run, **options), data) for title, score in sets.items()})
    for recipe in ("products", "names"):
        ranked = partial(run, recipe=recipe, min_score=None)
        _print(f"--recipe {recipe}", {title: sets[title](ranked, data) for title in ("DBLP→ACM", "Abt→Buy")})
    shares = xquad(run, data)
    _print("defaults", {"XQuAD mean": float(np.mean(shares)), "worst": min(shares)})


def retrieval(run: Run, data: Path, _: Path) -> None:
    ours = partial(run, measure="bm25", stem="english", stop_words="english")
    _print("--measure bm25", {"Cranfield": cranfield(ours, data)})
    _print("bm25s, its own stop words and k1", {"Cranfield": _ndcg(_bm25s(data, "en"), data)})
    _print("bm25s, our stop words and k1", {"Cranfield": _ndcg(_bm25s(data, "en_plus", k1=1.2), data)})


def _bm25s(data: Path, stop_words: str, **constants: float) -> list[dict[str, Any]]:
    queries, docs = (pq.read_table(data / f"cranfield/{name}.parquet").to_pydict() for name in ("queries", "docs"))
    tokenize = partial(bm25s.tokenize, stopwords=stop_words, stemmer=Stemmer.Stemmer("english"), show_progress=False)
    index = bm25s.BM25(**constants)
    index.index(tokenize(docs["text"]), show_progress=False)
    lists = index.retrieve(tokenize(queries["text"]), k=10, show_progress=False).documents
    return [
        {"id": query, "neighbor_id": docs["id"][row], "rank": rank}
        for query, rows in zip(queries["id"], lists, strict=True)
        for rank, row in enumerate(rows, 1)
    ]


def matching(run: Run, data: Path, output: Path) -> None:
    rows = defaultdict[str, dict[str, float]](dict)
    for name, fields in FIELD_WEIGHTS.items():
        folder, columns = data / "matching" / name, list(fields)
        weighted = {"text_column": columns, "field_weights": list(fields.values())}
        ours: dict[str, dict[str, Any]] = {
            "first field": {"text_column": columns[0]},
            "first field, --one-to-one": {"text_column": columns[0], "one_to_one": True},
            "--field-weights, --one-to-one": {**weighted, "one_to_one": True},
        }
        for label, options in ours.items():
            run(folder / "left.parquet", against=folder / "right.parquet", recipe="products", **options)
            rows[f"--recipe products, {label}"][name] = _f1(output, folder)
        for label, used in {"first field": columns[:1], "fields joined": columns}.items():
            for rule, pairs in _string_grouper(folder, used).items():
                rows[f"string_grouper, {label}, {rule}"][name] = _f1(_with_pairs(output, pairs), folder)
    for label, scores in rows.items():
        _print(label, scores)


def _f1(output: Path, folder: Path) -> float:
    best = evaluate(output, folder / "gold.csv").best
    return best.f1 if best else 0.0


def _string_grouper(folder: Path, columns: list[str]) -> dict[str, pa.Table]:
    """Each left record's best match; and, since that tool has no such step, its top 10 after our one-to-one rule."""
    left, right = (pq.read_table(folder / f"{side}.parquet").to_pandas() for side in ("left", "right"))
    texts = [side[columns].agg(" ".join, axis=1) for side in (left, right)]
    found = match_strings(*texts, min_similarity=0.01, max_n_matches=len(left) + len(right))
    found = found.rename(columns={"left_index": "left", "right_index": "right", "similarity": "score"})
    found = found.assign(id=left["id"].to_numpy()[found["left"]], neighbor_id=right["id"].to_numpy()[found["right"]])
    found = found.sort_values(["score", "id", "neighbor_id"], ascending=[False, True, True])
    found["rank"] = found.groupby("id").cumcount() + 1
    best, top = (pa.Table.from_pandas(found[found["rank"] <= k]) for k in (1, 10))
    return {"top-1": best, "one-to-one": next(matched([top], len(left), len(right)))}


def _with_pairs(ours: Path, pairs: pa.Table) -> Path:
    """A copy of our output with another tool's pairs, so that `evaluate` judges all tools alike."""
    output = Path(shutil.copytree(ours, tempfile.mkdtemp(dir=ours.parent), dirs_exist_ok=True))
    shutil.rmtree(output / "pairs")
    pq.write_to_dataset(pairs.select(["id", "neighbor_id", "rank", "score"]), output / "pairs")
    manifest = Manifest.parse((output / MANIFEST).read_bytes(), str(output))
    (output / MANIFEST).write_bytes(replace(manifest, counts=manifest.counts | {"pairs": len(pairs)}).to_json())
    return output


def _print(label: str, scores: dict[str, float]) -> None:
    print(label, *(f"{title} {score:.3f}" for title, score in scores.items()), sep="  ", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (ranking, retrieval, matching)}
    with tempfile.TemporaryDirectory() as folder, job_session(Settings()) as spark:
        logging.disable(logging.INFO)
        output = Path(folder) / "out"

        def run(source: Path, **options: Any) -> list[dict[str, Any]]:
            tfidf_spark.run(source, output, spark=spark, overwrite=True, **options)
            return list(pq.read_table(output / "pairs").to_pylist())

        for name in sys.argv[2:] or parts:
            parts[name](run, Path(sys.argv[1]), output)


if __name__ == "__main__":
    main()
