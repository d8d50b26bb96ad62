"""The whole job, on files as lakes and other libraries leave them."""

import json
import re
import shutil
from datetime import datetime

import pyarrow as pa
import pytest

from tests.support import REPORTED, rows, write_parquet
from tfidf_spark import InputError


@pytest.mark.parametrize(
    ("options", "column"),
    [
        ({"text_column": ["text", "title"]}, "title"),
        ({"within": "year"}, "year"),
        ({"where": "year > 2000"}, "year"),
        ({"keep_column": "year"}, "year"),
    ],
)
def test_a_column_that_one_file_calls_otherwise(run, tmp_path, options, column):
    write_parquet(tmp_path / "in/a.parquet", ["oak"], [1], title=["Oak"], year=[2025])
    write_parquet(tmp_path / "in/b.parquet", ["elm"], [2], heading=["Elm"], jahr=[2025])
    with pytest.raises(InputError, match=rf"b\.parquet has no column '{column}'"):
        run(tmp_path / "in", top_k=0, **options)


def test_a_pandas_timestamp_stays_a_timestamp(run, tmp_path):
    times = [datetime(2025, 3, 2, 10), datetime(2025, 3, 3, 10)]
    source = write_parquet(tmp_path / "a.parquet", ["oak", "elm"], at=pa.array(times, pa.timestamp("ns")))
    output, _ = run(source, keep_column="at", top_k=0)
    assert rows(output / "vectors", "id", "at") == list(enumerate(times, 1))


@pytest.mark.parametrize(
    ("location", "format"), [("delta/day=1", None), ("delta/day=*", "parquet"), ("iceberg/data", None)]
)
def test_a_part_of_a_lake_table_is_refused(run, tmp_path, location, format):
    for data, log in (
        ("delta/day=1", "delta/_delta_log/0.json"),
        ("iceberg/data", "iceberg/metadata/v1.metadata.json"),
    ):
        write_parquet(tmp_path / data / "a.parquet", ["deleted", "kept"])
        (tmp_path / log).parent.mkdir()
        (tmp_path / log).write_text("{}")
    table = location.partition("/")[0]
    with pytest.raises(InputError, match=f"Read {tmp_path / table} with --format {table}"):
        run(tmp_path / location, format=format, top_k=0)


def test_only_committed_rows_are_read(run, spark, tmp_path):
    lake = tmp_path / "lake"
    write_parquet(tmp_path / "arriving/a.parquet", ["oak"], [1])
    stream = spark.readStream.schema("id long, text string").parquet(str(tmp_path / "arriving")).writeStream
    stream = stream.option("checkpointLocation", str(tmp_path / "checkpoint")).trigger(availableNow=True)
    stream.start(str(lake / "sink")).awaitTermination()
    write_parquet(lake / "marked/part-0-tid-1-x.parquet", ["elm"], [2])
    for number, name in enumerate(["sink/failed", "_tmp/staged", "marked/part-0-tid-2-x"], 3):
        write_parquet(lake / f"{name}.parquet", ["uncommitted"], [number])
    (lake / "marked/_committed_1").write_text(json.dumps({"added": ["part-0-tid-1-x.parquet"], "removed": []}))
    (lake / "marked/_started_2").touch()
    output, manifest = run(lake, top_k=0)
    assert (rows(output / "vectors", "id"), manifest.dropped) == ([(1,), (2,)], {"files passed over": 3})


@pytest.mark.parametrize("name", ["uuid_id.parquet", "uuid_unused.parquet", "saved_dataset"])
def test_reported_files(run, name):
    output, manifest = run(REPORTED / name, top_k=0)
    assert (manifest.counts["documents"], manifest.dropped) == (4, {})
    if name == "uuid_id.parquet":
        form = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
        assert all(re.fullmatch(form, key) for (key,) in rows(output / "vectors", "id"))


def test_a_shard_in_an_unknown_compression_stops_the_run(run, tmp_path):
    shutil.copy(REPORTED / "mixed_shards/s0.jsonl.gz", tmp_path)
    (tmp_path / "s1.jsonl.lz4").write_bytes(b"\x04\x22\x4d\x18")
    with pytest.raises(InputError, match=r"s1\.jsonl\.lz4"):
        run(tmp_path, tmp_path.parent / "never", top_k=0)


@pytest.mark.parametrize("name", ["t=10%3A00%3A00/a.parquet", "t=10%3A00%3A00/dump-2025-03-02T10:00:00.parquet"])
def test_colons_in_names(run, tmp_path, name):
    write_parquet(tmp_path / "in" / name, ["oak", "elm"])
    output, _ = run(tmp_path / "in", keep_column="t", top_k=0)
    assert rows(output / "vectors", "id", "t") == [(1, "10:00:00"), (2, "10:00:00")]


def test_the_root_of_a_file_system_with_a_trailing_slash(run, spark, tmp_path):
    write_parquet(tmp_path / "bucket/a.parquet", ["oak", "elm"])
    mount = "fs.viewfs.mounttable.bucket.link./lang=en"
    spark.conf.set(mount, (tmp_path / "bucket").as_uri())
    try:
        output, _ = run("viewfs://bucket/", keep_column="lang", top_k=0)
    finally:
        spark.conf.unset(mount)
    assert rows(output / "vectors", "id", "lang") == [(1, "en"), (2, "en")]


def test_ids_to_remove_in_a_file_with_no_ending(run, tmp_path):
    previous, _ = run(["oak", "elm", "ash"], top_k=0)
    (tmp_path / "gone").write_text("1\n3\n")
    (tmp_path / "nothing").mkdir()
    output, _ = run(tmp_path / "nothing", extend=str(previous), remove=str(tmp_path / "gone"))
    assert rows(output / "vectors", "id") == [(2,)]
