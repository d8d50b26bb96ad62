"""How time grows with a corpus, and what an increment of 1%, the report, `show` and `search` cost beside a run."""

import sys
import tempfile
from pathlib import Path

from benchmarks.corpora import sampled, saved
from benchmarks.harness import manifest_of, module, ours

RUNS = 5


def main() -> None:
    corpus = sampled(sys.argv[1], sys.maxsize).select(["id", "text"])
    with tempfile.TemporaryDirectory() as name:
        folder, old = Path(name), len(corpus) * 100 // 101
        for rows in (old // 4, old // 2, old):
            own = ours(saved(corpus[:rows], folder / "corpus.parquet"), folder / "full", "--report")
            print(f"{rows:>9,} documents {own}  {manifest_of(folder / 'full')['seconds']}", flush=True)
        new = saved(corpus[old:], folder / "new.parquet")
        for _ in range(RUNS):  # In turn, so that both meet the same moods of the machine.
            ours(folder / "corpus.parquet", folder / "full")
            own = ours(new, folder / "more", "--extend", folder / "full")
            full, more = (manifest_of(folder / output)["seconds"] for output in ("full", "more"))
            share = more["pairs"] / full["pairs"]
            print(f"{len(corpus) - old:>9,} more      {own}  {more}  {share:.1%} of the pairs in {full}", flush=True)

        print("a bare Spark job", module("benchmarks.spark_peers", "bare", new, folder / "bare"))
        print("show ID         ", module("tfidf_spark", "show", folder / "full", corpus["id"][old // 2]))
        print("search          ", module("tfidf_spark", "search", folder / "full", str(corpus["text"][0])[:80]))


if __name__ == "__main__":
    main()
