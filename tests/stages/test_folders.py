"""Tables that tasks read by themselves, with no JVM."""

import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given
from hypothesis import strategies as st

from tfidf_spark.stages import folders

SCHEMA = pa.schema({"id": pa.int64(), "text": pa.string()})


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 20)), max_size=4), st.integers(1, 9))
def test_the_shares_have_each_row_once_with_what_was_looked_up_for_it(files, shares):
    with tempfile.TemporaryDirectory() as name, patch.object(folders, "_BATCH_BYTES", 300):
        count = 0
        for number, (rows, group) in enumerate(files):
            ids = range(count, count := count + rows)
            table = pa.table({"id": ids, "text": ["x" * key for key in ids]}, SCHEMA)
            pq.write_table(table, Path(name, f"part-{number}"), row_group_size=group)
        Path(name, "_SUCCESS").touch()
        thirds = range(300, -1, -3)
        folder = replace(
            folders.Folder(Path(name), SCHEMA), lookup=lambda: pa.table({"id": thirds, "third": range(100, -1, -1)})
        )
        found = [row for number in range(shares) for table in folder.share(number, shares) for row in table.to_pylist()]
    assert found == [{"id": key, "text": "x" * key, "third": None if key % 3 else key // 3} for key in range(count)]
