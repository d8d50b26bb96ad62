"""Files that are cut into parts, or streamed. Small ones stand in for them, under lowered thresholds."""

import bz2
import gzip
import json
import random

import pyarrow as pa
import pyarrow.feather
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tests.conftest import SESSION
from tfidf_spark import InputError
from tfidf_spark.dataflow.frames import schema_of
from tfidf_spark.reading import cutting, fetching, file_tasks, text_formats
from tfidf_spark.reading.corpus import read_corpus
from tfidf_spark.reading.parts import local_lines
from tfidf_spark.reading.read_options import request_for
from tfidf_spark.reading.sources import InputFile, find_source
from tfidf_spark.settings import Settings
from tfidf_spark.storage import LocalStorage

OAK = b'{"text": "oak"}\n'


@pytest.fixture
def all_are_large(spark, monkeypatch):
    for module in (cutting, fetching, text_formats):
        monkeypatch.setattr(module, "LARGE_BYTES", 0)
    monkeypatch.setattr(file_tasks, "_MOST_TASK_BYTES", 500)
    spark.conf.set("spark.sql.files.maxPartitionBytes", "500")
    yield
    spark.conf.unset("spark.sql.files.maxPartitionBytes")


@pytest.fixture
def remote(on_lake):
    if SESSION == "connect":
        pytest.skip("Spark Connect reads local files only.")
    return on_lake


@pytest.fixture(params=["local", "hadoop"])
def read(request, spark, tmp_path, all_are_large):
    locate = str if request.param == "local" else request.getfixturevalue("remote")

    def read_file(name, content, **options):
        (tmp_path / name).write_bytes(content)
        settings = Settings(**options)
        return read_corpus(spark, find_source(spark, locate(tmp_path / name), settings), settings)

    return read_file


def partitions(frame):
    return frame.select(F.spark_partition_id()).distinct().count()


@given(st.lists(st.sampled_from([b"a", b"\n", b"\r"]), min_size=1).map(b"".join), st.data())
def test_parts_have_whole_lines_and_every_byte_once(tmp_path, content, data):
    (tmp_path / "a").write_bytes(content)
    file, cut = InputFile(str(tmp_path / "a"), "a", len(content)), data.draw(st.integers(1, len(content)))
    first, second = (b"".join(local_lines(file, *ends)) for ends in [(0, cut), (cut, len(content))])
    assert first + second == content
    assert len(first) == (content.find(b"\n", cut - 1) + 1 or len(content))


@pytest.mark.parametrize(
    ("name", "content", "options", "is_cut"),
    [
        ("a.json", b"\xef\xbb\xbf\n" + OAK * 2, {}, True),
        ("a.jsonl", OAK * 2, {"encoding": "windows-1252"}, True),
        ("a.txt", b"oak\nelm", {"format": "lines"}, True),
        ("a.json", OAK + b"\n", {}, False),
        ("a.json", b"[" + OAK + b"," + OAK + b"]", {}, False),
        ("a.json", b'{\n"text": "oak"}\n' * 2, {}, False),
        ("a.jsonl", OAK * 2, {"read_option": "records=data"}, False),
        ("a.jsonl", (OAK * 2).decode().encode("utf-16"), {"encoding": "utf-16"}, False),
        ("a.jsonl", gzip.compress(OAK * 2, mtime=0), {}, False),
        ("a.html", b"<p\n>oak", {"format": "lines"}, False),
        ("a.csv", b"text\noak\n", {"format": "csv"}, False),
    ],
)
def test_a_file_is_cut_only_if_each_line_stands_alone(tmp_path, name, content, options, is_cut):
    (tmp_path / name).write_bytes(content)
    file, settings = InputFile(str(tmp_path / name), name, 1 << 30), Settings(**options)
    request = request_for(settings.format or "json", settings)
    assert cutting.files_to_cut(LocalStorage(), [file], request, 2) == ({file} if is_cut else set())


def test_json_lines_have_their_numbers_however_they_are_cut(read):
    chance, lines, documents, rejected = random.Random(1), ["\ufeff" + OAK.decode()], [("a 1.jsonl:1", "oak", None)], []
    for line in range(2, 100):
        text, kind = "é" * chance.choice([1, 9, 30]) + "x" * 1200 * (line == 50), chance.randrange(6)
        if kind == 0:
            lines.append(" \r\n")
        elif kind == 1:
            lines.append("[1,\n")
            rejected.append(f"a 1.jsonl, line {line}")
        else:
            record = {"text": text} | ({"n": line} if line > 90 else {})
            lines.append(json.dumps(record, ensure_ascii=False) + chance.choice(["\n", "\r\n", "\r"]))
            documents.append((f"a 1.jsonl:{len(documents) + len(rejected) + 1}", text, record.get("n")))
    corpus = read("a 1.jsonl", "".join(lines).rstrip().encode(), on_bad_row="skip", keep_column="n")
    assert sorted(corpus.documents.select("id", "text", "kept.n").collect()) == sorted(documents)
    assert sorted(row["where"] for row in corpus.rejected.collect()) == sorted(rejected)
    assert partitions(corpus.documents) > 2


@pytest.mark.slow
def test_the_first_malformed_line_is_told_from_a_later_part(read):
    with pytest.raises(InputError, match=r"a\.jsonl, line 42: not valid JSON"):
        read("a.jsonl", OAK * 40 + b"\n" + (b"{\n" + OAK * 40) * 2)


@pytest.mark.slow
def test_a_later_part_is_decoded_strictly(read, monkeypatch):
    monkeypatch.setattr(cutting, "_has_plain_lines", lambda *_: True)  # The driver's look would meet the byte first.
    with pytest.raises(InputError, match=r"a\.jsonl is not valid utf-8"):
        read("a.jsonl", OAK * 40 + OAK.replace(b"a", b"\xff"))


@pytest.mark.slow
def test_the_start_of_a_part_is_not_taken_for_that_of_a_file(read):
    lines = ["oak", *["BZh91AY&SY" * 9] * 8, "", *["\ufeff" + "elm " * 30] * 8, *["id,text," + "x" * 90] * 8]
    found = read("a.txt", "\n".join(lines).encode()).documents.collect()
    assert sorted(found) == sorted((f"a.txt:{number}", line) for number, line in enumerate(lines, 1) if line)


def test_the_records_of_one_csv_file_go_to_every_core_in_a_set_order(read, monkeypatch):
    monkeypatch.setattr(text_formats, "_LEAST_TASK_BYTES", 1)
    documents = read("a.csv", ("text\n" + '"oak\nelm"\n' * 200).encode("utf-16"), encoding="utf-16").documents
    found = documents.select(F.spark_partition_id(), "*").collect()
    assert found == sorted(found)
    assert {row[0] for row in found} == {0, 1}
    assert sorted(row[1:] for row in found) == sorted((f"a.csv:{number}", "oak\nelm") for number in range(1, 201))


def test_a_streamed_file_has_its_own_bytes(spark, tmp_path, remote, all_are_large):
    noise = random.Random(1).randbytes(3000)
    contents = {
        "a.gz": gzip.compress(noise)[:-9],
        "a.bz2": bz2.compress(noise),
        "a.zst": noise + b"\n",
        "a.zstd": b"\n\n" + noise + b"\r\n\n",
        "a [1]%41:é.zst": b"\n",
        "marked.zst": b"\xef\xbb\xbfoak\n",
        "bare": noise,
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    files = [InputFile(remote(tmp_path / name), name, len(content)) for name, content in contents.items()]

    def whole(parts):
        return (pa.table([[part.file.name], [part.open().read()]], ["name", "content"]) for part in parts)

    found = fetching.map_fetched(spark, files, whole, schema_of(name=T.StringType(), content=T.BinaryType()), ())
    assert sorted(found.collect()) == sorted((contents | {"marked.zst": b"oak\n"}).items())


@pytest.mark.slow
def test_a_large_arrow_file(read):
    sink = pa.BufferOutputStream()
    pyarrow.feather.write_feather(pa.table({"id": range(300), "text": ["oak\nelm"] * 300}), sink, chunksize=50)
    found = read("a.feather", sink.getvalue().to_pybytes()).documents.collect()
    assert sorted(found) == [(number, "oak\nelm") for number in range(300)]
