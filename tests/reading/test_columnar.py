"""Parquet, ORC and Arrow files: their columns and types. Each message's remedy is followed."""

import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from tfidf_spark import InputError
from tfidf_spark.errors import input_errors_unwrapped
from tfidf_spark.reading.columnar import footers
from tfidf_spark.reading.corpus import read_corpus
from tfidf_spark.reading.sources import find_source
from tfidf_spark.settings import Settings

FORMATS = ["parquet", "orc", "arrow"]
KEY = uuid.UUID("0123abcd-0000-4000-8000-00000000ffff")
NOON = datetime(2025, 3, 2, 12, 0, 0, 123456)
NOON_NANOSECONDS = 1740916800_123456_789


@pytest.fixture
def write(tmp_path):
    """Write one document, with these further columns, in the format of the name's ending."""

    def write_file(name, number=1, **columns):
        table, path = pa.table({"id": [number], "text": ["oak"]} | columns), tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix in (".parquet", ".orc"):
            (pq if path.suffix == ".parquet" else pyarrow.orc).write_table(table, path)
        else:
            new = pa.ipc.new_stream if path.suffix == ".arrow" else pa.ipc.new_file
            with new(path, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
                writer.write_table(table)

    return write_file


@pytest.fixture
def documents(spark, tmp_path):
    def read(location=tmp_path, **options):
        settings = Settings(**options)
        return read_corpus(spark, find_source(spark, str(location), settings), settings).documents

    return read


def kept(frame):
    return [tuple(row["kept"]) for row in sorted(frame.collect(), key=lambda row: row["id"])]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("odd_file", ["a", "c"])
def test_each_used_column_is_required_in_each_file(write, documents, format, odd_file):
    write(f"b.{format}", 1, year=[2025], meta=[{"lang": "en", "n": 1}], tags=[[{"name": "x"}]])
    write(f"{odd_file}.{format}", 2, jahr=[2025], meta=[{"language": "en", "n": 1}], tags=[[{"label": "x"}]])
    for options, column in [
        ({"id_column": "year"}, "year"),
        ({"text_column": ["text", "meta.lang"]}, "meta.lang"),
        ({"keep_column": "Year"}, "year"),
        ({"within": "meta.lang"}, "meta.lang"),
        ({"where": "year > 2000"}, "year"),
        ({"where": "meta.n = 1 AND meta.lang = 'en'"}, "meta.lang"),
    ]:
        with pytest.raises(InputError, match=rf"^{odd_file}\.{format} has no column '{column}', which b\."):
            documents(**options)
    for whole in ("meta", "tags"):
        with pytest.raises(InputError, match=rf"has no column '{whole}\."):
            documents(keep_column=whole)
    assert documents(keep_column="meta.n", where="text != 'year' AND year(current_date()) > 0").columns[-1] == "kept"


@pytest.mark.parametrize("format", FORMATS)
def test_the_remedies_for_a_column_that_a_file_lacks(write, documents, format):
    write(f"a.{format}", 1, meta=[{"n": 1}])
    write(f"b.{format}", 2, year=[2025], meta=[{"lang": "en", "n": 2}])
    options = {"keep_column": ["year", "meta.lang"]}
    with pytest.raises(InputError, match=r"that name in every file.*--read-option mergeSchema=true"):
        documents(**options)
    assert kept(documents(**options, read_option=["mergeSchema=true"])) == [(None, None), (2025, "en")]
    with pytest.raises(InputError, match=r"no column 'yaer'. Its columns are 'id', 'text', 'meta.n'"):
        documents(keep_column="yaer", read_option=["mergeSchema=true"])
    write(f"a.{format}", 1, **{" YEAR": [2024]}, meta=[{"lang": "de"}])
    assert kept(documents(**options)) == [(2024, "de"), (2025, "en")]


def test_types_that_differ_between_files(write, documents):
    nanoseconds = pa.array([NOON_NANOSECONDS], pa.timestamp("ns"))
    write("a.parquet", 1, n=pa.array([1], pa.int32()), at=nanoseconds, note=[None], code=[7])
    write("b.parquet", 2, n=[2.5], at=[NOON], note=["x"], code=["007"])
    with pytest.raises(InputError, match=r"'code' is of type integer in a\.parquet, and string in b\.parquet"):
        documents(keep_column="code")
    with pytest.raises(InputError, match="Give it one type in all files"):
        documents(id_column="n")
    write("a.parquet", 1, n=pa.array([1], pa.int32()), at=nanoseconds, note=[None], code=["7"])
    assert kept(documents(keep_column=["n", "at", "note", "code"])) == [(1, NOON, None, "7"), (2.5, NOON, "x", "007")]


READABLE = {
    "nanos": (pa.array([NOON_NANOSECONDS], pa.timestamp("ns")), NOON),
    "early": (pa.array([-1000], pa.timestamp("ns")), datetime(1969, 12, 31, 23, 59, 59, 999999)),
    "nested": (
        pa.array([[{"at": NOON_NANOSECONDS}, None]], pa.list_(pa.struct([("at", pa.timestamp("ns"))]))),
        [(NOON,), None],
    ),
    "seconds": (pa.array([1], pa.timestamp("s")), datetime(1970, 1, 1, 0, 0, 1)),
    "day": (pa.array([date(2025, 3, 2)], pa.date64()), date(2025, 3, 2)),
    "wait": (pa.array([90], pa.duration("s")), timedelta(seconds=90)),
    "uuid": (pa.array([KEY.bytes], pa.uuid()), str(KEY)),
    "keys": (pa.MapArray.from_arrays([0, 1], ["a"], pa.array([KEY.bytes], pa.uuid())), {"a": str(KEY)}),
    "json": (pa.array(["{}"], pa.json_()), "{}"),
    "byte": (pa.array([255], pa.uint8()), 255),
    "large": (pa.array([2**64 - 1], pa.uint64()), Decimal(2**64 - 1)),
    "price": (pa.array([Decimal("1.50")]), Decimal("1.50")),
    "category": (pa.array(["x"]).dictionary_encode(), "x"),
    "view": (pa.array(["x"], pa.string_view()), "x"),
    "words": (pa.array([["x"]], pa.large_list(pa.large_string())), ["x"]),
    "vector": (pa.array([[1, 2]], pa.list_(pa.float32(), 2)), [1, 2]),
    "nothing": (pa.nulls(1), None),
    "empty": (pa.array([[]]), []),
}
UNREADABLE = {
    "time": pa.array([1], pa.time64("ns")),
    "half": pa.array(np.array([1], np.float16)),
    "huge": pa.array([1], pa.decimal256(50, 0)),
}


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.feather"])
def test_values_keep_their_meaning(write, documents, name):
    zoned = pa.array([NOON_NANOSECONDS], pa.timestamp("ns", "Asia/Tokyo"))
    if name == "a.parquet":
        pytest.importorskip("pyarrow", "21", "earlier versions cannot write a string view")
    write(name, **{column: values for column, (values, _) in READABLE.items()}, zoned=zoned)
    frame = documents(keep_column=[*READABLE, "zoned"], where="nanos > '2025-03-02 11:00:00'")
    [(*found, instant)] = kept(frame)
    assert dict(zip(READABLE, found, strict=True)) == {column: value for column, (_, value) in READABLE.items()}
    assert instant.astimezone(UTC) == NOON.replace(tzinfo=UTC)
    assert "void" not in frame.schema.simpleString()


@pytest.mark.parametrize("format", FORMATS)
def test_a_column_of_any_type_does_no_harm_until_it_is_used(write, documents, format):
    union = {"either": pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1]), pa.array(["a"])])}
    odd = {"parquet": UNREADABLE, "orc": union, "arrow": UNREADABLE | union}[format]
    meta = pa.StructArray.from_arrays([*odd.values(), pa.array(["en"])], [*odd, "lang"])
    write(f"a.{format}", **odd, meta=meta)
    assert kept(documents(keep_column="meta.lang")) == [("en",)]
    for column in odd:
        with pytest.raises(InputError, match=rf"'{column}' of a\.{format} is of type .* Do without it, or store it as"):
            documents(keep_column=column)
    write(f"a.{format}", **{column: [str(values[0])] for column, values in odd.items()})
    assert len(kept(documents(keep_column=list(odd)))[0]) == len(odd)


@pytest.mark.parametrize("format", ["parquet", "orc"])
def test_what_spark_wrote_is_read_as_spark_reads_it(spark, documents, tmp_path, format):
    columns = {
        "zoned": "timestamp'2025-03-02 12:00:00'",
        "plain": "array(timestamp_ntz'2025-03-02 12:00:00')",
        "wait": "interval 1 day",
        "counts": "map('a', 1Y)",
    }
    written = spark.range(1).withColumns({"text": F.lit("oak")} | {name: F.expr(sql) for name, sql in columns.items()})
    written.write.format(format).save(str(tmp_path / "table"))
    found = documents(keep_column=list(columns)).select("kept.*")
    assert (found.dtypes, found.collect()) == (written.select(*columns).dtypes, written.select(*columns).collect())


def test_older_conventions(write, documents, tmp_path):
    instant = NOON.replace(tzinfo=UTC)
    table = pa.table({"id": [1], "text": ["oak"], "at": [instant]})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    pyarrow.orc.write_table(table, tmp_path / "a.orc")
    for name in ("a.parquet", "a.orc"):
        assert kept(documents(tmp_path / name, keep_column="at"))[0][0].astimezone(UTC) == instant
    pyarrow.orc.write_table(pa.table({"_col0": ["unused"], "_col1": ["key"], "_col2": ["oak"]}), tmp_path / "hive.orc")
    assert documents(tmp_path / "hive.orc", id_column="_col1", text_column="_col2").collect() == [("key", "oak")]


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_partition_folders_are_columns(write, documents, tmp_path, on_lake, format):
    write(f"day=2025-03-02/n=1/t=10%3A00%3A00/a [1].{format}", 1, n=["hidden"])
    write(f"day=2025-03-03/n=__HIVE_DEFAULT_PARTITION__/t=11:00/a:b.{format}", 2)
    expected = [(date(2025, 3, 2), 1, "10:00:00"), (date(2025, 3, 3), None, "11:00")]
    for location in (tmp_path, on_lake(tmp_path)):
        assert kept(documents(location, keep_column=["day", "n", "t"])) == expected


def test_partitions_in_uneven_trees(write, documents, tmp_path):
    write("2024/lang=de/a.parquet", 1)
    write("lang=en/a.parquet", 2)
    write("a.parquet", 3, lang=["fr"])
    assert kept(documents(keep_column="lang")) == [("de",), ("en",), ("fr",)]
    (tmp_path / "lang=en/a.parquet").write_text("damaged")
    assert kept(documents(keep_column="lang", where="lang != 'en'")) == [("de",), ("fr",)]


def test_only_the_partitions_that_may_meet_the_condition_are_checked(write, documents):
    write("day=2025-03-01/a.parquet", 1)
    write("day=2025-03-10/a.parquet", 2, lang=["en"])
    assert kept(documents(keep_column="lang", where="day > '2025-3-2'")) == [("en",)]
    with pytest.raises(InputError, match="no column 'lang'"):  # Chance must pick rows, and not whole folders.
        documents(keep_column="lang", where="day > '2025-3-2' AND rand() < 0.5")


@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_file_is_named(write, documents, tmp_path, format):
    write(f"a.{format}")
    (tmp_path / f"b.{format}").write_text("damaged")
    with pytest.raises(InputError, match=rf"Cannot read b\.{format} as {format} .* Mend, unpack or remove it"):
        documents()
    (tmp_path / f"b.{format}").unlink()
    assert documents().columns == ["id", "text"]


def test_an_arrow_stream_that_was_cut_short(write, documents, tmp_path):
    write("a.arrow")
    (tmp_path / "a.arrow").write_bytes((tmp_path / "a.arrow").read_bytes()[:-20])
    with pytest.raises(InputError, match=r"Cannot read a\.arrow"), input_errors_unwrapped():
        documents().collect()


def test_a_remote_file_that_spark_cannot_fetch(write, documents, tmp_path, on_lake):
    write("_a.arrow")
    with pytest.raises(InputError, match="Rename it"):
        documents(on_lake(tmp_path))
    (tmp_path / "_a.arrow").rename(tmp_path / "a.arrow")
    assert documents(on_lake(tmp_path)).collect() == [(1, "oak")]


def test_tasks_read_the_footers_of_many_files(write, documents, monkeypatch):
    monkeypatch.setattr(footers, "MOST_ON_DRIVER", 2)
    for number in range(4):
        write(f"{number}.parquet", number, **{"jahr" if number == 2 else "year": [2025]})
    with pytest.raises(InputError, match=r"2\.parquet has no column 'year'"):
        documents(within="year")


def test_a_folder_of_ordinary_files_costs_no_spark_job(spark, write, documents):
    if "connect" in type(spark).__module__:
        pytest.skip("Spark Connect has no status tracker.")
    write("a.parquet", 1)
    write("b.parquet", 2, unused=[1])
    jobs = spark.sparkContext.statusTracker().getJobIdsForGroup
    before = set(jobs())
    assert len(documents().inputFiles()) == 2
    assert set(jobs()) <= before
