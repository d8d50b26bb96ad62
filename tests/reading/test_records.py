"""Text formats as people save them, with no JVM."""

import bz2
import gzip
import lzma

import pandas as pd
import pyarrow as pa
import pytest

from tfidf_spark import InputError
from tfidf_spark.reading.parsing import read_items
from tfidf_spark.reading.parts import Part
from tfidf_spark.reading.records import ABSENT, Malformed, Names, Record, Request, Skipped
from tfidf_spark.reading.sources import InputFile

BOTH = [["007", 'a, "b"\nc'], ["NA", "café"]]
CLEAN = 'id,text\n007,"a, ""b""\nc"\nNA,café\n'
COMPRESSORS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


def read(content, name="a.csv", columns=("id", "text"), format="csv", **options):
    content = content.encode() if isinstance(content, str) else content
    items = read_items(Part(InputFile(name, name, 0), [content]), Request(columns, 1, format, **options))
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


def test_utf16_and_a_cell_of_many_megabytes():
    assert values(CLEAN.encode("utf-16"), encoding="utf-16") == BOTH
    assert values("text\n" + "x" * 9_000_000) == [[ABSENT, "x" * 9_000_000]]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (CLEAN.encode("cp1252"), "a.csv", r"a\.csv is not valid utf-8 .*--encoding"),
        ("id,text\n1,a".encode("utf-16-le"), "a.csv", "NUL .*--encoding"),
        ("id;body\n1;oak", "a.csv", "no column 'text'. Its columns are 'id', 'body'"),
        ("id,kind,body\n1,text,oak\n2,link,elm", "a.csv", "no column 'text'. Its columns are 'id', 'kind'"),
        ("id,id,text\n1,a,b", "a.csv", r"ambiguous in a\.csv"),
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
    assert values('id\ttext\n1\t"oak" elm\n', quote="") == [["1", '"oak" elm']]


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


@pytest.mark.parametrize("ending", COMPRESSORS)
@pytest.mark.parametrize(
    ("format", "content"),
    [
        ("csv", "id,text\n1,oak\n2,élan"),
        ("json", '{"text": "oak"}\n{"text": "élan"}'),
        ("lines", "oak\nélan"),
        ("text", "oak\nélan"),
    ],
)
def test_every_part_of_a_compressed_file_is_read(ending, format, content):
    parts = COMPRESSORS[ending](content.encode()[:-4]) + COMPRESSORS[ending](content.encode()[-4:])
    for name in ("a" + ending, "a" + ending.upper().replace("ZST", "ZSTD"), "a"):
        assert "\n".join(text for _, text in values(parts, name, format=format)) == "oak\nélan"


@pytest.mark.parametrize("ending", COMPRESSORS)
def test_a_damaged_compressed_file_is_never_read_in_part(ending):
    part = COMPRESSORS[ending](b"oak elm\n" * 50)
    for content in (part[:-5], part[:3], part + part[:-5], part + b"?" + part[1:], b"oak elm\n"):
        with pytest.raises(InputError, match=rf"a\{ending} is damaged or cut short"):
            read(content, "a" + ending, format="lines")


def test_damage_is_not_taken_for_another_encoding():
    content = gzip.compress(b"oak elm\n" * 50_000, compresslevel=0).replace(b"oak", b"o\xffk", 1)
    with pytest.raises(InputError, match="damaged"):
        read(content, "a.gz", format="lines")


@pytest.mark.parametrize(
    "rest",
    ["text,id\nelm,2", "Text, ID\nelm,2", '\ufeff"text","id"\nelm,2', "year,text,id\n1,elm,2", "ID,TEXT\n2,elm"],
)
def test_a_later_header_gives_the_order_of_the_records_below_it(rest):
    assert values(f"id,text\n1,oak\n{rest}") == [["1", "oak"], ["2", "elm"]]


def test_a_record_may_hold_the_names_of_columns():
    assert values("id,text,title\n1,text,title\n2,id,x\ntext,oak,x") == [["1", "text"], ["2", "id"], ["text", "oak"]]


def test_the_cells_of_a_repeated_text_column_are_paragraphs():
    assert values("text,id,text,text\noak,1,,elm\n,2,,") == [["1", "oak\n\nelm"], ["2", ""]]


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ('id,text\n1,"Dear Ann\nthanks, Bob"\n2,oak', "Dear Ann\nthanks, Bob"),
        ('id,text\n1,"Hello\nDear Ann,\n\nyes, do"\n2,oak', "Hello\nDear Ann,\n\nyes, do"),
        ('text,id\n"Hello, Ann\nbye",1\noak,2', "Hello, Ann\nbye"),
        ('id\ttext\n1\t"One.\n\tTwo."\n2\toak', "One.\n\tTwo."),
        ('id,text\n1,"f\ng(x,y)"\n2,"oak, elm"', "f\ng(x,y)"),
        ('"id","text"\n1,"f\ng(x,y)"\n2,oak', "f\ng(x,y)"),
        ('text\n"one\ntwo"\noak', "one\ntwo"),
    ],
    ids=["prose", "letter", "text first", "indented", "quotes needed elsewhere", "quoted header", "one column"],
)
def test_a_quoted_line_break_is_read_where_nothing_speaks_against_it(content, text):
    first, _ = values(content)
    assert first[1] == text


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table"])
@pytest.mark.parametrize("indent", [None, 2])
def test_each_layout_of_pandas(orient, indent):
    frame = pd.DataFrame({"id": ["a", "b", "c"], "text": ["oak", None, "elm"]})
    content = frame.to_json(orient=orient, indent=indent)
    assert values(content, "a.json", format="json") == [["a", "oak"], ["b", None], ["c", "elm"]]


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_the_index_of_pandas_is_a_column(orient):
    content = pd.DataFrame({"text": ["oak", "elm"]}, index=["a", "b"]).to_json(orient=orient)
    assert values(content, "a.json", ("index", "text"), "json") == [["a", "oak"], ["b", "elm"]]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{"id": [1, 2], "text": ["oak", "elm"], "version": 3}', [[1, "oak"], [2, "elm"]]),
        ('{"a": {"rows": [\n{"id": 1, "text": "oak"},\n{"id": 2}]}, "links": [{"to": 1}]}', [[1, "oak"], [2, ABSENT]]),
        ('["oak", "elm"]', [[ABSENT, "oak"], [ABSENT, "elm"]]),
        ('{"id": 1, "text": ["oak", null, "elm"]}', [[1, "oak\n\nelm"]]),
        ('{"id": 1, "replies": [{"id": 2, "text": "oak"}]}', [[1, ABSENT]]),
        ('{"text": "oak", "replies": [{"text": "elm"}]}', [[ABSENT, "oak"]]),
    ],
    ids=["arrays", "wrapped", "texts", "paragraphs", "no text but replies", "text and replies"],
)
def test_a_file_of_one_json_value_is_a_table_or_a_document(content, expected):
    assert values(content, "a.json", format="json") == expected


def test_a_shard_of_one_line_is_read_like_the_others():
    assert values('{"text": ["oak", "elm"]}', "a.jsonl", format="json") == [[ABSENT, "oak\n\nelm"]]


@pytest.mark.parametrize(
    "kept",
    [
        '{"x": 1.5}',
        '[1.10, 1E400, 123456789012345678901234567890, 0.1234567890123456789012, "1.5", true, null]',
        '{"é": {"a\\"b": ["\\n", -Infinity]}}',
    ],
)
def test_a_kept_object_or_array_is_as_written(kept):
    assert values(f'{{"id": 1, "text": "", "k": {kept}}}', columns=("id", "text", "k"), format="json")[0][2] == kept


def test_html_is_stripped_here_unless_a_later_stage_does_it():
    page = "<style>p {}</style><p>oak &amp;lt;</p><p>elm</p>"
    assert values(page, "a.HTM", format="text") == [["a.HTM", "oak &lt;\n\nelm"]]
    assert [text for _, text in values(page, "a.html", format="lines")] == ["oak &lt;", "elm"]
    assert values(page, "a.html", format="text", reads_html=False) == [["a.html", page]]
    assert values(page, "a.txt", format="text") == [["a.txt", page]]
