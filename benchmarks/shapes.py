"""The search on one core beside the fastest peer, over corpora of many shapes, in their own order and shuffled."""

import argparse
import random
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.dataset as ds

from benchmarks import peer
from benchmarks.kernel import fastest, our_seconds, table_of, texts_of, vectors_of
from tfidf_spark.kernels.search.neighbors import Search

K = 10
PEER_PRODUCTS = 2e8


class Shape(NamedTuple):
    texts: Callable[[], list[str]]
    analyzer: str = "word"
    weighting: str = "textbook"
    threshold: float | None = None
    queries: int = 0  # So many of the texts, cut to 12 words, are ranked by BM25. Otherwise all by the cosine.


def in_three_scripts(texts: list[str]) -> list[str]:
    """A third each in Latin, Cyrillic and Armenian letters. Those share only their digits."""
    tables = [{ord("a") + letter: first + letter for letter in range(26)} for first in map(ord, "aаա")]
    return [text.lower().translate(tables[3 * at // len(texts)]) for at, text in enumerate(texts)]


def generated_code(count: int) -> list[str]:
    """Blocks of register definitions, as a hardware vendor's headers have them: near-copies with few words."""
    chance = random.Random(0)
    parts = ["ctrl", "status", "mask", "shift", "enable", "reset", "lane", "clock", "fifo", "irq", "base", "limit"]
    texts = []
    for at in range(count):
        unit = f"unit{at // 400} reg{at // 8 % 500}"
        lines = (f"define {unit} {' '.join(chance.sample(parts, 2))} 0x{1 << chance.randrange(32):x}" for _ in range(8))
        texts.append("\n".join(lines))
    return texts


def first_words(texts: list[str], words: int) -> list[str]:
    return [" ".join(text.split()[:words]) for text in texts]


def shapes(data: Path) -> dict[str, Shape]:
    read = cache(lambda name, join_by=None: texts_of(data / name, join_by))

    def passages() -> list[str]:
        return read("un_passages")[:100_000]

    def names() -> list[str]:
        return read("place_names.parquet")[:200_000]

    def questions() -> list[str]:
        return list(ds.dataset(data / "xquad/queries.parquet").to_table().sort_by("lang")["text"].to_pylist())

    return {
        "passages": Shape(passages),
        "passages, sklearn weights": Shape(passages, weighting="sklearn"),
        "passages, bm25 weights": Shape(passages, weighting="bm25"),
        "passages, ranked by bm25": Shape(passages, weighting="bm25", queries=100_000),
        "passages, first 12 words": Shape(lambda: first_words(passages(), 12)),
        "long documents": Shape(lambda: read("un_passages", "speech")[:5000]),
        "dictionary": Shape(lambda: read("gcide.parquet")),
        "dictionary, by script": Shape(lambda: in_three_scripts(read("gcide.parquet")[:45_000])),
        "questions, by language": Shape(questions),
        "names, characters": Shape(names, "char"),
        "names, characters, at 0.8": Shape(names, "char", threshold=0.8),
        "names, words": Shape(names),
        "one word": Shape(lambda: [text.split()[-1] for text in read("un_passages") if text]),
        "generated code": Shape(lambda: generated_code(60_000)),
    }


def sides_of(shape: Shape) -> tuple[Any, Any]:
    """The vectors of any separate queries, and those of the texts."""
    texts = shape.texts()
    counts = peer.count(texts + first_words(texts[: shape.queries], 12), shape.analyzer)[0]
    asking = vectors_of(counts, "counts")[len(texts) :] if shape.queries else None
    return asking, vectors_of(counts, shape.weighting)[: len(texts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder of public corpora, or any file in it")
    parser.add_argument("--only", default="", help="just the shapes whose names have this text")
    options = parser.parse_args()
    data = options.corpus if options.corpus.is_dir() else options.corpus.parent
    print(f"{'Shape':<28}{'Documents':>10}{'Ours':>8}{'Shuffled':>10}{'Peer':>8}{'Ratio':>7}  Fastest peer")
    for name, shape in shapes(data).items():
        if options.only not in name:
            continue
        asking, vectors = sides_of(shape)
        search = Search("bm25", excludes_self=False) if shape.queries else Search(threshold=shape.threshold)
        times = []
        for rows in (slice(None), np.random.default_rng(0).permutation(vectors.shape[0])):
            index = table_of(vectors[rows])
            times.append(our_seconds(search, table_of(asking) if shape.queries else index, index, K))
        product, theirs = fastest(peer.estimated_seconds(vectors, K, shape.threshold, 1, asking, PEER_PRODUCTS))
        seconds = f"{times[0]:>8.2f}{times[1]:>10.2f}{theirs:>8.2f}"
        print(f"{name:<28}{len(index):>10,}{seconds}{theirs / times[0]:>7.1f}  {product}", flush=True)


if __name__ == "__main__":
    main()
