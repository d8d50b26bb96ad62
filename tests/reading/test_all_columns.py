"""Every column of an input."""

from dataclasses import replace

from tests.support import write_parquet
from tfidf_spark.reading.sources import find_source
from tfidf_spark.reading.text_formats import parse_source
from tfidf_spark.reading.whole_rows import all_columns
from tfidf_spark.settings import Settings


def test_the_union_of_parquet_files_and_their_folders(spark, tmp_path):
    write_parquet(tmp_path / "day=1/a.parquet", ["oak"], meta=[{"lang": "en"}])
    write_parquet(tmp_path / "day=2/a.parquet", ["elm"], META=[{"lang": "en"}], year=[2025])
    source = find_source(spark, str(tmp_path), Settings())
    assert all_columns(spark, source, Settings()) == ["id", "text", "meta", "day", "year"]


def test_json_keys_read_back_as_they_were_written(spark, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 1, "m": {"text": "oak", "n": 1.50}, "a": 1}\n{"id": 2, "a.b": true}')
    settings = Settings(text_column="m.text")
    source = find_source(spark, str(tmp_path), settings)
    names = all_columns(spark, source, settings)
    assert names == ["id", "m", "a", "a.b"]
    frame = parse_source(spark, source, replace(settings, keep_column=names)).frame
    assert [[row[name] for name in names] for row in frame.collect()] == [
        [1, '{"text": "oak", "n": 1.50}', 1, None],
        [2, None, None, True],
    ]
