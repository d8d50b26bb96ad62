"""`--recall R` beside the exact search and, on request, Seismic; with the recall that brute force finds."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import peer
from benchmarks.exactness import read_vectors, sampled_recall, true_neighbors
from benchmarks.harness import manifest_of, ours

_SEISMIC_QUERIES = 300
_SEISMIC_SETTINGS = [(cut, factor) for cut in (4, 8, 12, 16, 24, 32, 64) for factor in (0.9, 0.7)]


def seismic_seconds(vectors: Any, k: int, wanted: float) -> str:
    """Its build, and its quickest way to reach the recall on a sample of queries, scaled up to all of them."""
    import seismic

    rows = vectors.multiply(1 / np.maximum(np.sqrt(vectors.multiply(vectors).sum(axis=1)), 1e-300)).tocsr()
    kind = seismic.get_seismic_string()
    terms = np.arange(rows.shape[1]).astype(kind)

    def sparse(row: int) -> tuple[Any, Any]:
        entries = slice(*rows.indptr[row : row + 2])
        return terms[rows.indices[entries]], rows.data[entries].astype(np.float32)

    documents = seismic.SeismicDatasetLV()
    for row in range(rows.shape[0]):
        documents.add_document(str(row), *sparse(row))
    started = time.perf_counter()
    index = seismic.SeismicIndexLV.build_from_dataset(documents)
    build = time.perf_counter() - started
    truth = true_neighbors(vectors, k, None, _SEISMIC_QUERIES)
    names, (components, values) = np.array(list(truth), kind), zip(*map(sparse, truth), strict=True)
    for cut, factor in _SEISMIC_SETTINGS:
        started = time.perf_counter()
        lists = index.batch_search(names, list(components), list(values), k + 1, cut, factor)
        seconds = (time.perf_counter() - started) * rows.shape[0] / len(truth)
        found = {(int(query), int(other)) for hits in lists for query, _, other in hits}
        share = np.mean([(row, other) in found for row, (others, _) in truth.items() for other in others])
        if share >= wanted:
            break
    return f"{build + seconds:.0f} s ({build:.0f} to build) at a recall of {share:.3f}, with query_cut {cut}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    peer.add_options(parser)
    parser.add_argument("--recall", type=float, default=0.95)
    parser.add_argument("--seismic", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        output, flags = Path(name, "out"), peer.as_flags(options)
        for recall in (1, options.recall):
            own, manifest = ours(options.corpus, output, *flags, "--recall", recall), manifest_of(output)
            print(f"--recall {recall:<5} {own}  pairs {manifest['seconds']['pairs']:.1f} s", flush=True)
        found = sampled_recall(output, options.top_k, options.min_score)
        print(f"recall: {manifest['counts']['recall']:.3f} in the manifest, {found:.3f} by brute force", flush=True)
        if options.seismic:
            print("Seismic", seismic_seconds(read_vectors(output)[1], options.top_k, options.recall))


if __name__ == "__main__":
    main()
