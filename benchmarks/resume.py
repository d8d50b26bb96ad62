"""A run killed at 80% of a full one's time, and then run again: python -m benchmarks.resume CORPUS [options]."""

import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.harness import manifest_of, module, ours


def main() -> None:
    corpus, options = sys.argv[1], sys.argv[2:]
    with tempfile.TemporaryDirectory() as name:
        whole, resumed = Path(name, "whole"), Path(name, "resumed")
        full = ours(corpus, whole, *options)
        seconds = manifest_of(whole)["seconds"]
        print(f"a full run  {full}  {seconds}", flush=True)
        module("tfidf_spark", "run", corpus, resumed, *options, timeout=0.8 * full.seconds)
        assert not resumed.exists(), "The run ended before it could be killed."
        again = ours(corpus, resumed, *options)
        print(
            f"the retry   {again}  {again.seconds / full.seconds:.0%} of a full run  {manifest_of(resumed)['seconds']}"
        )
        order = [("id", "ascending"), ("rank", "ascending")]
        are_equal = pq.read_table(whole / "pairs").sort_by(order) == pq.read_table(resumed / "pairs").sort_by(order)
    print("the same pairs" if are_equal else "OTHER PAIRS")
    sys.exit(not are_equal)


if __name__ == "__main__":
    main()
