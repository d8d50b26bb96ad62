"""Samples of a corpus: what starting Spark costs, where one machine stops being faster, and Spark's own ways.

After the corpus, some of the sizes below may be named.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.corpora import sampled, saved
from benchmarks.harness import module, ours

PEERS = {
    50: ["bare"],
    1000: ["nearestByJoin", "columnSimilarities"],
    3000: ["self-join"],
    25_000: ["one machine"],
    50_000: ["one machine"],
}
PATIENCE = 180


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for rows in map(int, sys.argv[2:]) if sys.argv[2:] else PEERS:
            corpus = saved(sampled(sys.argv[1], rows).select(["id", "text"]), folder / f"{rows}.parquet")
            own = ours(corpus, folder / "ours")
            for way in PEERS[rows]:
                call = ["benchmarks.peer"] if way == "one machine" else ["benchmarks.spark_peers", way]
                other = module(*call, corpus, folder / f"{way}{rows}", timeout=PATIENCE)
                print(
                    f"{rows:>6,} documents: ours {own}, {way} {other}, ratio {other.seconds / own.seconds:.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
