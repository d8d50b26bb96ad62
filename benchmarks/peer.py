"""The one-machine pipeline: scikit-learn, then a sparse top-k product, then Parquet, with our default weights."""

import argparse
import os
import re
import time
import unicodedata
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import similaripy
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sparse_dot_topn import sp_matmul_topn, zip_sp_matmul_topn

Product = Callable[[Any, Any, int, float | None, int], Any]

_WORD = r"[^\W_]+"


def add_options(parser: argparse.ArgumentParser) -> None:
    """The options that both sides understand."""
    parser.add_argument("corpus", help="a Parquet file or folder with the columns id and text")
    parser.add_argument("--analyzer", choices=["word", "char"], default="word")
    parser.add_argument("--top-k", type=int, default=10)
    parser.add_argument("--min-score", type=float)


def as_flags(options: argparse.Namespace) -> list[object]:
    threshold = ["--min-score", options.min_score] if options.min_score else []
    return ["--analyzer", options.analyzer, "--top-k", options.top_k, *threshold]


def _in_blocks(rows: int | None, queries: Any, index: Any, k: int, threshold: float | None, threads: int) -> Any:
    step = rows or index.shape[0]
    blocks = (index[start : start + step].T.tocsr() for start in range(0, index.shape[0], step))
    found = [sp_matmul_topn(queries, block, k, threshold, sort=True, n_threads=threads) for block in blocks]
    return found[0] if len(found) == 1 else zip_sp_matmul_topn(k, found)


def _similaripy(queries: Any, index: Any, k: int, threshold: float | None, threads: int) -> Any:
    options = {"threshold": threshold or 0, "num_threads": threads, "verbose": False, "format_output": "csr"}
    return similaripy.dot_product(queries, index.T.tocsr(), k=k, **options)


PRODUCTS: dict[str, tuple[Product, type]] = {
    "sparse_dot_topn": (partial(_in_blocks, None), np.float32),
    "sparse_dot_topn, float64": (partial(_in_blocks, None), np.float64),
    "sparse_dot_topn, in blocks": (partial(_in_blocks, 32768), np.float32),
    "similaripy": (_similaripy, np.float32),
}


def estimated_seconds(vectors: Any, k: int, threshold: float | None, threads: int) -> dict[str, float]:
    """Each peer's time for all rows, scaled up from a sample of the queries. Its set-up counts once."""
    rows, estimates = vectors.shape[0], {}
    step = max(1, min(rows // 400, int(np.square(np.bincount(vectors.indices), dtype=float).sum() // 3e9)))
    for name, (product, kind) in PRODUCTS.items():
        index, seconds = normalize(vectors).astype(kind), []
        for queries in (index[:1], index[::step]):
            started = time.perf_counter()
            product(queries, index, k + 1, threshold, threads)
            seconds.append(time.perf_counter() - started)
        estimates[name] = seconds[0] + (seconds[1] - seconds[0]) * rows / queries.shape[0]
    return estimates


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def vectorize(texts: list[str], analyzer: str) -> tuple[Any, pa.Table]:
    """Vectors and vocabulary. The terms are ours, but for marks, folded spellings and scripts cut in pairs."""
    if analyzer == "char":
        find = re.compile(_WORD).findall
        counter = CountVectorizer(
            analyzer="char_wb", ngram_range=(3, 3), preprocessor=lambda text: " ".join(find(_folded(text)))
        )
    else:
        counter = CountVectorizer(token_pattern=_WORD, preprocessor=_folded)
    vectors = counter.fit_transform(texts).astype(np.float64)
    df = np.bincount(vectors.indices)
    idf = np.log10(len(texts) / df)
    vectors.data = np.log10(vectors.data + 1) * idf[vectors.indices]
    vectors.eliminate_zeros()
    return vectors, pa.table({"term": counter.get_feature_names_out().tolist(), "df": df, "idf": idf})


def main() -> None:
    parser = argparse.ArgumentParser()
    add_options(parser)
    parser.add_argument("output", type=Path)
    parser.add_argument("--product", choices=PRODUCTS, default="sparse_dot_topn")
    options = parser.parse_args()
    options.output.mkdir()

    corpus = ds.dataset(options.corpus).to_table(["id", "text"])
    vectors, vocabulary = vectorize(corpus["text"].fill_null("").to_pylist(), options.analyzer)
    pq.write_table(vocabulary, options.output / "vocabulary.parquet")
    lists = [pa.ListArray.from_arrays(vectors.indptr, values) for values in (vectors.indices, vectors.data)]
    pq.write_table(pa.table([corpus["id"], *lists], ["id", "indices", "values"]), options.output / "vectors.parquet")
    if options.top_k:
        product, kind = PRODUCTS[options.product]
        index = normalize(vectors).astype(kind)
        found = product(index, index, options.top_k + 1, options.min_score, os.cpu_count() or 1).tocoo()
        is_pair = (found.row != found.col) & (found.data > 0)
        ids = [corpus["id"].take(side[is_pair]) for side in (found.row, found.col)]
        pq.write_table(
            pa.table([*ids, found.data[is_pair]], ["id", "neighbor_id", "score"]), options.output / "pairs.parquet"
        )


if __name__ == "__main__":
    main()
