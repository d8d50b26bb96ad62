"""Our whole job beside the fastest peer pipeline, as processes, with our result checked against brute force."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks import peer
from benchmarks.exactness import count_exact, read_vectors
from benchmarks.harness import manifest_of, module, ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    peer.add_options(parser)
    parser.add_argument("--quick", action="store_true", help="run ours once, and scale the peer's product up")
    options = parser.parse_args()
    flags = peer.as_flags(options)
    with tempfile.TemporaryDirectory() as name:
        output, theirs = Path(name, "ours"), Path(name, "peer")
        runs = sorted(ours(options.corpus, output, *flags) for _ in range(1 if options.quick else 3))
        own = runs[len(runs) // 2]
        print(f"tfidf-spark  {own}  (median of {', '.join(f'{run.seconds:.1f}' for run in runs)})")
        print("  last run by stage:", manifest_of(output)["seconds"], flush=True)
        exact, sampled = count_exact(output, options.top_k, options.min_score)
        print(f"  {exact} of {sampled} sampled documents have exactly brute force's neighbours", flush=True)

        vectors = read_vectors(output)[1]
        estimates = peer.estimated_seconds(
            vectors, options.top_k, options.min_score, os.cpu_count() or 1, products=2e10
        )
        fastest = min(estimates, key=estimates.__getitem__)
        product = ("--top-k", 0) if options.quick else ("--product", fastest)
        other = module("benchmarks.peer", options.corpus, theirs, *flags, *product)
        other = other._replace(seconds=other.seconds + options.quick * estimates[fastest])
        print(f"peer         {other}  (scikit-learn and {fastest})")
        weights = pq.read_table(theirs / "vectors.parquet", columns=["indices"])["indices"].combine_chunks().flatten()
        print(f"  weights: ours {vectors.nnz:,}, the peer's {len(weights):,}")
        print(f"ratio        {other.seconds / own.seconds:7.1f}")
    sys.exit(exact != sampled)


if __name__ == "__main__":
    main()
