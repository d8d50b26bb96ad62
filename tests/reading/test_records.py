"""Text formats as people save them, with no JVM."""

import gzip

import pytest

from tfidf_spark import InputError
from tfidf_spark.reading.parsing import read_items
from tfidf_spark.reading.records import ABSENT, Malformed, Names, Record, Request, Skipped
from tfidf_spark.reading.sources import InputFile

BOTH = [["007", 'a, "b"\nc'], ["NA", "café"]]
CLEAN = 'id,text\n007,"a, ""b""\nc"\nNA,café\n'


def read(content, name="a.csv", columns=("id", "text"), format="csv", **options):
    content = content.encode() if isinstance(content, str) else content
    items = read_items(InputFile(name, name, 0), content, Request(columns, 1, format, **options))
    return [item for item in items if not isinstance(item, Names)]


def values(*given, **options):
    return [item.values for item in read(*given, **options) if not isinstance(item, Skipped)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.rstrip(),
        'id,text\r\n007,"a, ""b""\nc"\rNA,café\n',
        'id;text\n007;"a, ""b""\nc"\nNA;café\n',
        'id\ttext\n007\t"a, ""b""\nc"\nNA\tcafé\n',
        'sep=,\n"Quarterly" report,\ntext\n\n' + CLEAN,
        ',,\nid,text,,\n\n007,"a, ""b""\nc",,\n,,,\nNA,café\n',
        ' Text , ID\n"a, ""b""\nc", 007\ncafé, NA\n',
        'id,text\n007,"a, ""b""\nc"\nid,text\nNA,café,,\n',
    ],
    ids=["clean", "bom", "line ends", "semicolons", "tabs", "title", "empty rows", "order and spaces", "two joined"],
)
def test_one_table_saved_in_many_ways(content):
    assert values(content) == BOTH


def test_gzip_utf16_and_a_cell_of_many_megabytes():
    assert values(gzip.compress(CLEAN.encode()), "a.csv.gz") == BOTH
    assert values(CLEAN.encode("utf-16"), encoding="utf-16") == BOTH
    assert values("text\n" + "x" * 9_000_000) == [[ABSENT, "x" * 9_000_000]]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (CLEAN.encode("cp1252"), "a.csv", r"a\.csv is not valid utf-8 .*--encoding"),
        ("id,text\n1,a".encode("utf-16-le"), "a.csv", "NUL .*--encoding"),
        (gzip.compress(CLEAN.encode())[:-9], "a.csv.gz", "not a whole gzip"),
        ("id;body\n1;oak", "a.csv", "no column 'text'. Its columns are 'id', 'body'"),
        ("id,kind,body\n1,text,oak\n2,link,elm", "a.csv", "no column 'text'. Its columns are 'id', 'kind'"),
        ("id,text,text\n1,a,b", "a.csv", "ambiguous"),
    ],
)
def test_what_cannot_be_read_names_its_cause(content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


@pytest.mark.parametrize(
    ("line", "position", "reason"),
    [
        ("2,oak, elm,x", "line 3", "4 cells"),
        ("2,oak", "line 3", "2 cells"),
        ('2,"oak" elm,x', "line 3", "quote="),
        ('2,"oak,x', "lines 3-4", "end of data"),
    ],
)
def test_a_malformed_csv_record_has_a_position_and_a_reason(line, position, reason):
    first, bad, *_ = read(f"id,text,more\n1,ash,x\n{line}\n3,fir,x\n")
    assert (first, bad.position) == (Record(1, ["1", "ash"]), position)
    assert reason in bad.reason


def test_quotes_can_be_plain_text():
    assert values('id\ttext\n1\t"oak" elm\n', quote=None) == [["1", '"oak" elm']]


@pytest.mark.parametrize(
    "content",
    [
        '{"id": 9007199254740993, "meta": {"text": "oak"}}\n{"id": 2}\n',
        '\ufeff\r\n{" ID": 9007199254740993, "Meta": {"TEXT": "oak"}}\r\n\r\n{"id": 2, "meta": null}',
        '[{"id": 9007199254740993, "meta.text": ["oak"]},\n {"id": 2}]',
        '{\n "id": 9007199254740993, "meta": {"text": "oak"}\n}\n{\n "id": 2\n}',
    ],
    ids=["lines", "windows", "array", "indented"],
)
def test_json_in_many_ways(content):
    assert values(content, columns=("id", "meta.text"), format="json") == [[2**53 + 1, "oak"], [2, ABSENT]]


@pytest.mark.parametrize(
    "line",
    [
        '{"id": 2',
        "[2]",
        '{"text": {"a": 1}}',
        '{"text": "\\ud800"}',
        '{"text": "a", "text": "b"}',
        '{"id": 2} {"id": 4}',
    ],
)
def test_a_malformed_json_line_does_not_take_others_with_it(line):
    items = read(f'{{"id": 1}}\n{line}\n{{"id": 3}}', format="json")
    assert [type(item) for item in items] == [Record, Malformed, Record]
    assert (items[1].position, items[2].number) == ("line 2", 3)


def test_plain_text():
    assert values("\ufeffoak\r\n\r\nelm\u2028fir\rash", format="lines") == [
        [ABSENT, "oak"],
        [ABSENT, "elm\u2028fir"],
        [ABSENT, "ash"],
    ]
    assert values("", "notes/a.md", format="text") == [["notes/a.md", ""]]
