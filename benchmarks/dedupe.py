"""`dedupe` beside two MinHash pipelines, and what those miss or invent: python -m benchmarks.dedupe CORPUS."""

import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from benchmarks.corpora import saved
from benchmarks.harness import manifest_of, module, ours

SAMPLE = 60_000
"""datatrove's time is scaled up from so many documents. They are consecutive, so that they keep their duplicates."""
_SETS = ("--ngram-range", 5, 5, "--weighting", "counts", "--tf", "binary", "--measure", "jaccard", "--min-score", 0.8)


def _ids(table: Path, *columns: str) -> set[str]:
    return {each for values in pq.read_table(table, columns=list(columns)).columns for each in values.to_pylist()}


def _mistakes(sample: pa.Table, have_duplicates: set[str], output: Path) -> str:
    kept = _ids(output, "id")
    dropped, rest = set(sample["id"].to_pylist()) - kept, sample.filter(pc.field("id").isin(kept))
    ours(saved(rest, output.with_suffix(".parquet")), output.with_suffix(".again"), command="dedupe")
    missed = manifest_of(output.with_suffix(".again"))["counts"]["duplicates"]
    return f"dropped {len(dropped):,}, of which {len(dropped - have_duplicates):,} have no duplicate; missed {missed:,}"


def main() -> None:
    corpus = ds.dataset(sys.argv[1])
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), corpus.count_rows()
        own = ours(sys.argv[1], folder / "ours", command="dedupe")
        manifest = manifest_of(folder / "ours")
        print(f"tfidf-spark  {own}  {manifest['counts']}  {manifest['seconds']}", flush=True)
        other = module("benchmarks.minhash", "rensa", sys.argv[1], folder / "whole")
        print(f"rensa        {other}  ratio {other.seconds / own.seconds:.2f}", flush=True)

        sample = corpus.take(list(range(rows // 2, rows))[:SAMPLE], columns=["id", "text"])
        (part := folder / "sample").mkdir()
        saved(sample[: len(sample) // 2], part / "0.parquet"), saved(sample[len(sample) // 2 :], part / "1.parquet")
        module("benchmarks.minhash", "rensa", part, folder / "rensa")
        seconds = module("benchmarks.minhash", "datatrove", part, folder / "datatrove").seconds
        scale = pc.sum(pc.binary_length(corpus.to_table(["text"])["text"])).as_py() / sample["text"].nbytes
        print(f"datatrove    {seconds:7.1f} s for 1/{scale:.1f} of the text, ratio {seconds * scale / own.seconds:.1f}")

        ours(part, folder / "exact", command="dedupe")
        ours(part, folder / "pairs", *_SETS, "--top-k", 1)
        have_duplicates = _ids(folder / "pairs/pairs", "id") | _ids(folder / "exact/duplicates", "id", "kept_id")
        print(f"of {len(sample):,} documents, we dropped {manifest_of(folder / 'exact')['counts']['duplicates']:,}")
        for peer in ("rensa", "datatrove"):
            print(peer, _mistakes(sample, have_duplicates, folder / peer), flush=True)


if __name__ == "__main__":
    main()
