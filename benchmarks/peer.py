"""The one-machine pipeline: scikit-learn, then a sparse top-k product, then Parquet, with the same weights as ours."""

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
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize
from sparse_dot_topn import sp_matmul_topn, zip_sp_matmul_topn

Product = Callable[[Any, Any, int, float | None, int], Any]

_WORD = r"[^\W_]+"


def add_options(parser: argparse.ArgumentParser) -> None:
    """The options that both sides understand."""
    parser.add_argument("corpus", help="a Parquet file or folder with the columns id and text")
    parser.add_argument("--analyzer", choices=["word", "char"], default="word")
    parser.add_argument("--weighting", choices=["textbook", "sklearn", "bm25"], default="textbook")
    parser.add_argument("--top-k", type=int, default=10)
    parser.add_argument("--min-score", type=float)


def as_flags(options: argparse.Namespace) -> list[object]:
    threshold = ["--min-score", options.min_score] if options.min_score else []
    return ["--analyzer", options.analyzer, "--weighting", options.weighting, "--top-k", options.top_k, *threshold]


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


def estimated_seconds(
    vectors: Any, k: int, threshold: float | None, threads: int, asking: Any = None, products: float = 3e9
) -> dict[str, float]:
    """Each peer's time for all queries, scaled up from a sample with about so many products. Its set-up counts once.

    The measure is the cosine among the vectors, or their dot product with those that are `asking`.
    """
    if asking is None:
        asking = vectors = normalize(vectors)
    rows, estimates = asking.shape[0], {}
    work = np.bincount(vectors.indices, minlength=vectors.shape[1])[asking.indices].sum()
    step = max(1, min(rows // 400, int(work // products)))
    clock = time.process_time if threads == 1 else time.perf_counter
    for name, (product, kind) in PRODUCTS.items():
        index, seconds = vectors.astype(kind), []
        # A first call is slow, and would be taken for the set-up that the sample's time is cleared of.
        product(asking[:1].astype(kind), index, k + 1, threshold, threads)
        for queries in (asking[:1].astype(kind), asking[::step].astype(kind)):
            started = clock()
            product(queries, index, k + 1, threshold, threads)
            seconds.append(clock() - started)
        estimates[name] = seconds[0] + (seconds[1] - seconds[0]) * rows / queries.shape[0]
    return estimates


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def count(texts: list[str], analyzer: str) -> tuple[Any, list[str]]:
    """Counts and terms. The terms are ours, but for marks, folded spellings and scripts cut in pairs."""
    if analyzer == "char":
        find = re.compile(_WORD).findall
        counter = CountVectorizer(
            analyzer="char_wb", ngram_range=(3, 3), preprocessor=lambda text: " ".join(find(_folded(text)))
        )
    else:
        counter = CountVectorizer(token_pattern=_WORD, preprocessor=_folded)
    return counter.fit_transform(texts).astype(np.float64), counter.get_feature_names_out().tolist()


def weigh(counts: Any, weighting: str) -> tuple[Any, Any]:
    """Vectors and idf."""
    if weighting == "sklearn":
        transformer = TfidfTransformer()
        return transformer.fit_transform(counts), transformer.idf_
    vectors, df, documents = counts.copy(), np.bincount(counts.indices), counts.shape[0]
    if weighting == "bm25":
        lengths = np.asarray(counts.sum(axis=1)).ravel()
        damping = np.repeat(1.2 * (0.25 + 0.75 * lengths / lengths.mean()), np.diff(counts.indptr))
        tf, idf = counts.data / (counts.data + damping), np.log1p((documents - df + 0.5) / (df + 0.5))
    else:
        tf, idf = np.log10(counts.data + 1), np.log10(documents / df)
    vectors.data = tf * idf[counts.indices]
    vectors.eliminate_zeros()
    return vectors, idf


def vectorize(texts: list[str], analyzer: str, weighting: str = "textbook") -> tuple[Any, pa.Table]:
    """Vectors and vocabulary."""
    counts, terms = count(texts, analyzer)
    vectors, idf = weigh(counts, weighting)
    return vectors, pa.table({"term": terms, "df": np.bincount(counts.indices), "idf": idf})


def main() -> None:
    parser = argparse.ArgumentParser()
    add_options(parser)
    parser.add_argument("output", type=Path)
    parser.add_argument("--product", choices=PRODUCTS, default="sparse_dot_topn")
    options = parser.parse_args()
    options.output.mkdir()

    corpus = ds.dataset(options.corpus).to_table(["id", "text"])
    vectors, vocabulary = vectorize(corpus["text"].fill_null("").to_pylist(), options.analyzer, options.weighting)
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
