"""Corpora of other sizes, made from one that is at hand."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq


def sampled(corpus: str, rows: int) -> pa.Table:
    """So many documents, drawn at random."""
    table = ds.dataset(corpus, partitioning="hive").to_table()
    return table.take(np.random.default_rng(0).permutation(len(table))[:rows])


def saved(table: pa.Table, path: Path) -> Path:
    pq.write_table(table, path, row_group_size=20_000)
    return path


def repeated(corpus: str, times: int, folder: Path) -> Path:
    """The corpus so many times over, under new ids."""
    folder.mkdir()
    table = ds.dataset(corpus).to_table(["id", "text"])
    for copy in range(times):
        ids = pc.binary_join_element_wise(table["id"].cast(pa.string()), str(copy), "/")
        saved(table.set_column(0, "id", ids), folder / f"{copy}.parquet")
    return folder
