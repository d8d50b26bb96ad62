"""The top-k search alone on one core, building its index included, beside the fastest peer's product."""

import argparse
import time
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from benchmarks import peer
from tfidf_spark.kernels.arrays import to_lists
from tfidf_spark.kernels.search.neighbors import Search, nearest


def texts_of(corpus: object, join_by: str | None = None) -> list[str]:
    table = ds.dataset(str(corpus)).to_table()
    if join_by:
        joined = table.group_by(join_by, use_threads=False).aggregate([("text", "list")])
        return list(map(" ".join, joined["text_list"].to_pylist()))
    return list(table["text"].fill_null("").to_pylist())


def vectors_of(counts: Any, weighting: str) -> Any:
    """Vectors as the product numbers their terms: the most frequent first."""
    vectors = peer.weigh(counts, weighting)[0] if weighting != "counts" else counts
    return vectors[:, np.argsort(-np.bincount(counts.indices), kind="stable")].sorted_indices()


def table_of(vectors: Any) -> pa.Table:
    lists = [to_lists(vectors.indptr, values) for values in (vectors.indices, vectors.data)]
    table = pa.table([np.arange(vectors.shape[0]), *lists], ["id", "indices", "values"])
    return table.filter(np.diff(vectors.indptr) > 0)


def our_seconds(search: Search, queries: pa.Table, index: pa.Table, k: int) -> float:
    """CPU time. A short run is repeated, so that compiling or loading the kernels does not count."""

    def seconds(rows: int | None) -> float:
        asking, started = queries[:rows], time.process_time()
        sum(map(len, nearest(search, asking, [asking if index is queries else index[:rows]], k)))
        return time.process_time() - started

    seconds(20_000)
    return first if (first := seconds(None)) > 20 else seconds(None)


def fastest(estimates: dict[str, float]) -> tuple[str, float]:
    return min(estimates.items(), key=lambda each: each[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    peer.add_options(parser)
    parser.add_argument("--join-by", metavar="COLUMN", help="make one document of the texts that agree on this")
    options = parser.parse_args()
    vectors = vectors_of(peer.count(texts_of(options.corpus, options.join_by), options.analyzer)[0], options.weighting)
    table = table_of(vectors)
    seconds = our_seconds(Search(threshold=options.min_score), table, table, options.top_k)
    name, theirs = fastest(peer.estimated_seconds(vectors, options.top_k, options.min_score, 1))
    print(f"{len(table):,} documents: ours {seconds:.1f} s, {name} {theirs:.0f} s, ratio {theirs / seconds:.1f}")


if __name__ == "__main__":
    main()
