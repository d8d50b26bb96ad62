"""Vectors only, for a corpus ten times over, beside scikit-learn and MLlib."""

import sys
import tempfile
from pathlib import Path

from benchmarks.corpora import repeated
from benchmarks.harness import manifest_of, module, ours


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        corpus = repeated(sys.argv[1], 10, folder / "corpus")
        own = ours(corpus, folder / "ours", "--top-k", 0)
        print(f"tfidf-spark   {own}  {manifest_of(folder / 'ours')['seconds']}", flush=True)
        for label, call in {
            "scikit-learn": ("benchmarks.peer", corpus, folder / "peer", "--top-k", 0),
            "MLlib": ("benchmarks.spark_peers", "mllib", corpus, folder / "mllib"),
        }.items():
            other = module(*call)
            print(f"{label:<13} {other}  ratio {other.seconds / own.seconds:.1f}", flush=True)


if __name__ == "__main__":
    main()
