"""The top-k search alone on one core, building its index included, beside the fastest peer's product."""

import argparse
import time

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from benchmarks import peer
from tfidf_spark.kernels.arrays import to_lists
from tfidf_spark.kernels.search.neighbors import Search, nearest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    peer.add_options(parser)
    parser.add_argument("--join-by", metavar="COLUMN", help="make one document of the texts that agree on this")
    options = parser.parse_args()
    corpus = ds.dataset(options.corpus).to_table()
    texts = corpus["text"].fill_null("").to_pylist()
    if options.join_by:
        texts = list(
            map(" ".join, corpus.group_by(options.join_by).aggregate([("text", "list")])["text_list"].to_pylist())
        )
    vectors = peer.vectorize(texts, options.analyzer)[0]
    vectors = vectors[np.diff(vectors.indptr) > 0][:, np.argsort(-np.bincount(vectors.indices), kind="stable")]
    vectors.sort_indices()

    lists = [to_lists(vectors.indptr, values) for values in (vectors.indices, vectors.data)]
    table = pa.table([np.arange(vectors.shape[0]), *lists], ["id", "indices", "values"])
    for rows in (table[:3000], table):  # The first loads the compiled kernels.
        started = time.perf_counter()
        pairs = sum(map(len, nearest(Search(threshold=options.min_score), rows, [rows], options.top_k)))
        seconds = time.perf_counter() - started
    name, theirs = min(
        peer.estimated_seconds(vectors, options.top_k, options.min_score, 1).items(), key=lambda each: each[1]
    )
    print(
        f"{len(table):,} documents, {pairs:,} pairs: "
        f"ours {seconds:.1f} s, {name} {theirs:.0f} s, ratio {theirs / seconds:.1f}"
    )


if __name__ == "__main__":
    main()
