"""CSV, JSON, plain text and HTML through the job. The tests with no JVM have the breadth."""

import gzip

import pytest

from tests.support import REPORTED, rows
from tfidf_spark import InputError
from tfidf_spark.reading.corpus import read_corpus
from tfidf_spark.reading.sources import find_source
from tfidf_spark.settings import Settings


@pytest.fixture
def folder(tmp_path):
    """A folder with these files."""

    def write(files):
        for name, content in files.items():
            (tmp_path / "input" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "input" / name).write_text(content)
        return tmp_path / "input"

    return write


@pytest.fixture
def documents(spark):
    """The documents that the job would start from, which take a tenth of a run's time to get."""

    def read(location, **options):
        settings = Settings(**options)
        return sorted(read_corpus(spark, find_source(spark, str(location), settings), settings).documents.collect())

    return read


@pytest.mark.parametrize("name", ["shard.jsonl.zst", "mixed_shards", "wrapped.json", "by_column.json"])
def test_four_documents_however_they_are_packed(run, name):
    _, manifest = run(REPORTED / name, top_k=0)
    assert (manifest.counts["documents"], manifest.dropped) == (4, {})


@pytest.mark.parametrize(
    ("ending", "options"),
    [
        ("jsonl", {"text_column": ["text", "lang"]}),
        ("jsonl", {"where": "lang = 'en'"}),
        ("csv", {"within": "lang"}),
        ("csv", {"keep_column": "lang"}),
    ],
)
def test_a_file_that_calls_a_column_otherwise(run, folder, ending, options):
    form = "id,text,{1}\n{0},oak,en" if ending == "csv" else '{{"id": {0}, "text": "oak", "{1}": "en"}}'
    files = {f"a.{ending}": form.format(1, "lang"), f"b.{ending}": form.format(2, "language")}
    with pytest.raises(InputError, match=rf"b\.{ending} has no column 'lang'"):
        run(folder(files), top_k=0, **options)


def test_kept_json_values_are_as_written(run, folder):
    lines = '{"id": 1, "text": "oak", "m": {"x": 1.5}, "n": 9007199254740993}\n{"id": 2, "m": ["é"], "n": 0.50}'
    output, _ = run(folder({"a.jsonl": lines}), keep_column=["m", "n"], top_k=0)
    assert rows(output / "vectors", "id", "m", "n") == [(1, '{"x": 1.5}', "9007199254740993"), (2, '["é"]', "0.50")]


def test_quotes_that_could_be_plain_text(run, documents):
    with pytest.raises(InputError, match=r"quotes\.tsv.*lines 3-6.*--read-option quote= .*--read-option 'quote=\"'"):
        run(REPORTED / "quotes.tsv", top_k=0)
    assert len(documents(REPORTED / "quotes.tsv", read_option="quote=")) == 6
    assert len(documents(REPORTED / "quotes.tsv", read_option='quote="')) == 3


@pytest.mark.parametrize("content", ["id,text\n1,oak elm\ntext,id\nfir,2", "text,id,text\noak,1,elm\n,2,fir"])
def test_a_second_header_and_a_second_text_column(run, folder, content):
    output, _ = run(folder({"a.csv": content}), top_k=0)
    assert rows(output / "vectors", "id") == [("1",), ("2",)]
    assert rows(output / "vocabulary", "term") == [("elm",), ("fir",), ("oak",)]


def test_an_array_that_could_be_a_column_or_paragraphs(run, folder, documents):
    source = folder({"a.json": '{"text": ["oak", "elm"]}'})
    with pytest.raises(InputError, match="--read-option orient=columns"):
        run(source, top_k=0)
    assert documents(source, read_option="orient=columns") == [("a.json:1", "oak"), ("a.json:2", "elm")]


def test_a_table_in_a_txt_file(run, documents):
    columns = {"id_column": "UT", "text_column": "AB"}
    with pytest.raises(InputError, match="add --format csv, and --read-option quote= "):
        run(REPORTED / "tabs.txt", top_k=0, **columns)
    found = documents(REPORTED / "tabs.txt", format="csv", read_option="quote=", **columns)
    assert [row["id"] for row in found] == ["WOS:001", "WOS:002", "WOS:003"]


def test_a_json_line_past_the_limit(run, tmp_path):
    spaces = gzip.compress(b" " * (1 << 20))
    start, end = (gzip.compress(part) for part in (b'{"text": "', b'"}\n'))
    (tmp_path / "a.jsonl.gz").write_bytes(start + spaces * 257 + end)
    with pytest.raises(InputError, match="line 1: the limit for a line is 268,435,456 characters"):
        run(tmp_path / "a.jsonl.gz", top_k=0)


@pytest.mark.parametrize("is_local", [True, False], ids=["local", "hadoop"])
def test_colons_in_names(documents, folder, on_lake, is_local):
    source = folder({"t=10%3A00%3A00/dump-10:00:00.csv": "id,text\n1,oak", "t=11:00/a b[1]%41#?.csv": "id,text\n2,elm"})
    location = source if is_local else on_lake(source)
    assert documents(location, keep_column="t") == [("1", "oak", ("10:00:00",)), ("2", "elm", ("11:00",))]
    assert documents(f"{location}/t=10%3A00%3A00/dump-10:00:00.csv") == [("1", "oak")]


def test_a_name_that_spark_hides_on_a_hadoop_file_system(documents, folder, on_lake):
    source = folder({"_a.csv": "id,text\n1,oak"})
    with pytest.raises(InputError, match="Rename it"):
        documents(on_lake(source))
    (source / "_a.csv").rename(source / "[a].csv")
    assert documents(on_lake(source)) == [("1", "oak")]


@pytest.mark.parametrize("strip_html", [False, True])
def test_html_is_stripped_once(documents, folder, strip_html):
    source = folder({"a.html": "<p>oak &lt;b&gt;</p><script>elm</script>"})
    assert documents(source, strip_html=strip_html) == [("a.html", "oak <b>")]


def test_json_arrays_of_terms(run, folder):
    source = folder({"a.jsonl": '{"text": ["New York", "oak"]}\n{"text": []}\n{"text": null}'})
    output, _ = run(source, pretokenized=True, top_k=0)
    assert rows(output / "vocabulary", "term") == [("New York",), ("oak",)]


def test_an_increment_of_terms_may_have_no_files(documents, tmp_path):
    assert documents(tmp_path, pretokenized=True, extend="previous") == []
