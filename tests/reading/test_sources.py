"""Which files an input means. Each message's remedy is followed. None of this needs Spark."""

import json
import re

import pytest

from tfidf_spark import InputError
from tfidf_spark.reading.sources import find_source
from tfidf_spark.settings import Settings
from tfidf_spark.storage import LocalStorage


@pytest.fixture
def make(tmp_path):
    def make_files(*names, **contents):
        for name, content in (dict.fromkeys(names, "content") | contents).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)

    return make_files


@pytest.fixture
def find(tmp_path):
    return lambda location="", **options: find_source(None, str(tmp_path / location), Settings(**options))


def names(source):
    return sorted(file.name for file in source.files)


def refusal(find, *location, **options):
    with pytest.raises(InputError) as raised:
        find(*location, **options)
    return str(raised.value)


def suggested_input(message):
    return re.findall(r"'(/[^']*)'", message)[-1]


def sink_log(*paths, action="add"):
    return "\n".join(["v1", *(json.dumps({"path": f"s3a://elsewhere/{path}", "action": action}) for path in paths)])


@pytest.mark.parametrize(
    ("files", "format"),
    [
        (["a.jsonl", "b.jsonl.gz", "c.jsonl.zst", "d.json.bz2", "e.ndjson.xz"], "json"),
        (["a.arrow", "b.feather", "c.ipc"], "arrow"),
        (["a.parquet", "b.parquet.gzip", "c.snappy.parquet"], "parquet"),
        (["a.html", "b.htm", "c.txt"], "text"),
    ],
)
def test_every_file_of_a_format_is_read(make, find, files, format):
    make(*files)
    assert (find().format, names(find()), find().passed_over) == (format, files, [])


def test_strays_are_counted(make, find):
    strays = ["0001.jpg", "0001.json.md5", "LICENSE", "README.md", "index.html", "load.py"]
    make("0001.json", "_SUCCESS", ".0001.json.crc", *strays)
    assert (names(find()), sorted(find().passed_over)) == (["0001.json"], strays)


@pytest.mark.parametrize("format", [None, "json"])
@pytest.mark.parametrize("doubtful", ["b.jsonl.lz4", "b.zip", "b.tar.gz", "b.jsonl.1x.bak.snappy", "b.avro", "s2.bin"])
def test_a_file_that_may_hold_documents_stops_the_run(make, find, tmp_path, doubtful, format):
    make("s0.jsonl", "more/s1.jsonl.gz", doubtful)
    message = refusal(find, format=format)
    assert doubtful in message
    assert names(find(suggested_input(message))) == ["more/s1.jsonl.gz", "s0.jsonl"]
    (tmp_path / doubtful).rename(tmp_path / "b.jsonl")
    assert len(find().files) == 3


@pytest.mark.parametrize("bare", ["part-00001", "000000_0.c000", "part-00001.gz", "data.001"])
def test_a_part_file_with_no_ending(make, find, bare):
    make("a.parquet", "README", bare)
    message = refusal(find)
    assert f"'{bare}', with no ending" in message
    assert names(find(format=re.search(r"--format (\w+)", message)[1])) == sorted(["a.parquet", bare])
    assert names(find(suggested_input(message))) == ["a.parquet"]


def test_several_formats_or_none_need_the_option(make, find):
    make("several/a.csv", "several/b.json", "none/part-0", "none/README")
    assert "several formats (1 csv, 1 json). Say which to read with --format" in refusal(find, "several")
    assert names(find("several", format="csv")) == ["a.csv"]
    assert "Name its format with --format" in refusal(find, "none")
    assert names(find("none", format="orc")) == ["part-0"]


def test_an_archive_must_be_unpacked(make, find):
    make("a.jsonl.lz4")
    for format in (None, "json"):
        assert "Unpack" in refusal(find, "a.jsonl.lz4", format=format)
    make("a.jsonl.zst")
    assert find("a.jsonl.zst").format == "json"


def test_an_input_with_nothing_to_read(make, find, tmp_path):
    assert "does not exist" in refusal(find, "lake")
    (tmp_path / "lake").mkdir()
    assert "has no files" in refusal(find, "lake")
    assert find("lake", extend="previous").files == []
    make("lake/_a.parquet")
    for location in ("lake", "lake/_a.parquet"):
        assert "rename what starts with _" in refusal(find, location)
    (tmp_path / "lake/_a.parquet").rename(tmp_path / "lake/a.parquet")
    assert names(find("lake")) == ["a.parquet"]


def test_rights_are_needed_for_the_input_but_not_above_it(make, find, tmp_path, monkeypatch):
    def denying(method, is_denied):
        def guarded(storage, path):
            if is_denied(path):
                raise PermissionError(path)
            return method(storage, path)

        return guarded

    make("a.parquet")
    monkeypatch.setattr(LocalStorage, "status", denying(LocalStorage.status, lambda path: str(tmp_path) not in path))
    with monkeypatch.context() as unlistable:
        unlistable.setattr(LocalStorage, "children", denying(LocalStorage.children, bool))
        assert "Check your rights" in refusal(find)
    assert names(find()) == ["a.parquet"]


@pytest.mark.parametrize("location", ["", "t", "t/*", "t/data", "t/data/day=1", "t/*/day=*", "t/data/day=1/a.parquet"])
@pytest.mark.parametrize(
    ("log", "format"),
    [("_delta_log/0.json", "delta"), (".hoodie/hoodie.properties", "hudi"), ("metadata/v1.metadata.json", "iceberg")],
)
def test_a_lake_table_is_refused_wherever_its_log_lies(make, find, tmp_path, log, format, location):
    make("t/data/day=1/a.parquet", f"t/{log}")
    for stated in (None, "parquet"):
        assert f"Read {tmp_path}/t with --format {format}," in refusal(find, location, format=stated)
    assert (find("t", format=format).format, find("t", format=format).files) == (format, [])


def test_links_into_a_table_and_a_table_that_only_its_catalog_can_read(make, find, tmp_path):
    make("t/data/a.parquet", "t/metadata/00001-5f2e.metadata.json", "t/notes.csv")
    (tmp_path / "folder").symlink_to(tmp_path / "t/data")
    (tmp_path / "file.parquet").symlink_to(tmp_path / "t/data/a.parquet")
    for location in ("folder", "file.parquet"):
        assert "Read table:CATALOG.DB.NAME" in refusal(find, location)
    assert names(find("t/notes.csv")) == ["notes.csv"]


@pytest.mark.parametrize("ending", ["parquet", "json"])
def test_a_streaming_sink_gives_the_files_of_its_log(make, find, ending):
    old, new, failed = (f"day=1 2/{name}.{ending}" for name in ("old", "new", "failed"))
    logs = {
        "_spark_metadata/8": sink_log(failed),
        "_spark_metadata/9.compact": sink_log(old.replace(" ", "%20")),
        "_spark_metadata/10": sink_log(new.replace(" ", "%20")),
        "_spark_metadata/.11.tmp": sink_log(failed),
    }
    make(old, new, failed, f"day=2/new.{ending}", **logs)
    assert (names(find()), find().passed_over) == ([new, old], [failed, f"day=2/new.{ending}"])
    assert names(find("day=*")) == [new, old]
    assert names(find("day=1 2")) == [f"new.{ending}", f"old.{ending}"]
    assert "uncommitted" in refusal(find, failed)


def test_a_streaming_sink_that_has_lost_something(make, find):
    make("a.parquet", **{"_spark_metadata/1": sink_log("b.parquet")})
    assert "_spark_metadata/0 is missing or damaged. Restore it" in refusal(find)
    make(**{"_spark_metadata/0": sink_log("a.parquet")})
    assert "has lost b.parquet" in (message := refusal(find))
    assert names(find(suggested_input(message))) == ["a.parquet"]
    make("b.parquet")
    assert names(find()) == ["a.parquet", "b.parquet"]


@pytest.mark.parametrize("location", ["", "*"])
@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_staged_files_are_counted_and_not_read(make, find, location, ending):
    staged = ["_temporary", f"_tmp/b.{ending}", "_tmp/log.txt", f"c.{ending}._COPYING_"]
    make(f"_key=1/a.{ending}", f"_temporary/0/b.{ending}", *staged[1:])
    assert (names(find(location)), sorted(find(location).passed_over)) == ([f"_key=1/a.{ending}"], staged)


def test_commit_markers(make, find):
    replaced, kept, retried, unfinished = (f"part-{n}-tid-{write}-x.parquet" for n, write in enumerate([1, 2, 2, 3]))
    markers = {
        "_committed_1": json.dumps({"added": [replaced], "removed": []}),
        "_started_2": "",
        "_committed_2": json.dumps({"added": [kept], "removed": [replaced]}),
        "_started_3": "",
    }
    make(replaced, kept, retried, unfinished, "plain.parquet", **markers)
    for location in ("", "*.parquet"):
        assert names(find(location)) == [kept, "plain.parquet"]
        assert find(location).passed_over == [replaced, retried, unfinished]
    assert "Let their writer finish" in refusal(find, unfinished)
    make(_committed_3=json.dumps({"added": [unfinished]}))
    assert names(find(unfinished)) == [unfinished]


def test_a_saved_dataset_gives_its_own_shards(make, find):
    state = {"train/state.json": json.dumps({"_data_files": [{"filename": "data-0.arrow"}]})}
    make("dataset_dict.json", "train/dataset_info.json", "train/cache-1f.arrow", "train/data-9.arrow", **state)
    assert "has lost data-0.arrow, which state.json lists. Restore it" in refusal(find)
    make("train/data-0.arrow")
    assert (names(find()), len(find().passed_over)) == (["train/data-0.arrow"], 2)
    assert names(find("train/*")) == ["data-0.arrow"]
