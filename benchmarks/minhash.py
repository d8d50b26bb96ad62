"""Two MinHash pipelines from Parquet to Parquet: python -m benchmarks.minhash rensa|datatrove CORPUS OUTPUT."""

import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import pyarrow.dataset as ds
import pyarrow.parquet as pq

_WORD = re.compile(r"[^\W_]+")


def with_rensa(corpus: str, output: Path) -> None:
    """One pass on one thread: a document is dropped if a kept one in its bands has a signature that is close enough."""
    from rensa import RMinHash, RMinHashLSH

    bands = RMinHashLSH(threshold=0.8, num_perm=128, num_bands=16)
    kept: list[RMinHash] = []
    output.mkdir()
    source = ds.dataset(corpus)
    with pq.ParquetWriter(output / "kept.parquet", source.schema) as writer:
        for batch in source.to_batches():
            stays = []
            for text in batch["text"].to_pylist():
                words = _WORD.findall(text.lower())
                signature = RMinHash(num_perm=128, seed=42)
                signature.update(list(map(" ".join, zip(*(words[at:] for at in range(5)), strict=False))) or [text])
                stays.append(not any(signature.jaccard(kept[other]) >= 0.8 for other in bands.query(signature)))
                if stays[-1]:
                    bands.insert(len(kept), signature)
                    kept.append(signature)
            writer.write_batch(batch.filter(stays))


def with_datatrove(corpus: str, output: Path) -> None:
    """Its four stages with its defaults, on all cores."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import ParquetReader
    from datatrove.pipeline.writers import ParquetWriter

    cores, config = os.cpu_count() or 1, minhash.MinhashConfig()
    with tempfile.TemporaryDirectory() as folder:
        signatures, buckets, removed = (f"{folder}/{name}" for name in ("signatures", "buckets", "removed"))
        stages: list[tuple[list[Any], int]] = [
            ([ParquetReader(corpus), minhash.MinhashDedupSignature(signatures, config)], cores),
            ([minhash.MinhashDedupBuckets(signatures, buckets, config=config)], config.num_buckets),
            ([minhash.MinhashDedupCluster(buckets, removed, config)], 1),
            ([ParquetReader(corpus), minhash.MinhashDedupFilter(removed), ParquetWriter(str(output))], cores),
        ]
        for number, (steps, tasks) in enumerate(stages):
            LocalPipelineExecutor(steps, tasks, min(tasks, cores), logging_dir=f"{folder}/log{number}").run()


if __name__ == "__main__":
    {"rensa": with_rensa, "datatrove": with_datatrove}[sys.argv[1]](sys.argv[2], Path(sys.argv[3]))
