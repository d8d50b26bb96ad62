"""Files of text formats read together, with no JVM. Each message's remedy is followed."""

import gzip
import pickle
import re
import shlex

import pandas as pd
import pyarrow as pa
import pytest

from tests.support import REPORTED
from tfidf_spark import InputError
from tfidf_spark.reading.findings import Findings, require_columns
from tfidf_spark.reading.parsing import parse_files, type_of
from tfidf_spark.reading.parts import Part
from tfidf_spark.reading.read_options import request_for
from tfidf_spark.reading.sources import InputFile
from tfidf_spark.settings import Settings

FORMATS = {"csv": "csv", "tsv": "csv", "json": "json", "jsonl": "json", "txt": "lines", "md": "text", "html": "text"}
TREES = ["oak", "elm"]


def parsed(files, **options):
    """The rows of these files, each parsed by a task of its own, and the findings of all."""
    settings = Settings(**options)
    request = request_for(settings.format or FORMATS[next(iter(files)).split(".")[1]], settings)
    findings, rows = Findings([set() for _ in request.columns]), []
    for name, content in files.items():
        given = [Part(InputFile(name, name, 0), [content.encode() if isinstance(content, str) else content])]
        *own, last = pa.concat_tables(parse_files(given, request, settings.on_bad_row == "skip")).to_pylist()
        findings.add(pickle.loads(last["findings"]))
        rows += [row for row in own if not row["reason"]]
    require_columns(findings, request, settings)
    return rows, findings


def texts(files, **options):
    return [row["value1"] for row in parsed(files, **options)[0]]


def refusal(files, pattern, **options):
    with pytest.raises(InputError, match=pattern) as raised:
        parsed(files, **options)
    return str(raised.value)


def advised(message):
    """The options that a message says to add, each as a shell would pass it."""
    found = re.findall(r"(?:add|and|with) --(read-option|format|on-bad-row) (\S+?)[,.;]?(?= |$)", message)
    return [{flag.replace("-", "_"): shlex.split(value)[0]} for flag, value in found]


@pytest.mark.parametrize(
    ("name", "content", "cause", "readings"),
    [
        ("a.tsv", 'id\ttext\n1\t"oak\n2\telm"', "spans lines 2-3", [['"oak', 'elm"'], ["oak\n2\telm"]]),
        ("a.csv", 'text,id\r\n"oak,1\r\n\r\nelm",2', "two ways", [['"oak', 'elm"'], ["oak,1\r\n\r\nelm"]]),
        ("a.csv", 'id, text\n1, "oak\n2, elm"', "two ways", [['"oak', 'elm"'], ["oak\n2, elm"]]),
        ("a.csv", 'id,text\n1,"oak" ash\n2,elm', "line 2", [['"oak" ash', "elm"], ["elm"]]),
        ("a.csv", 'text,n\n"oak,1\nelm,2"\nash,3', "lines 2-3: 1 cells", [['"oak', "elm", "ash"], ["ash"]]),
        ("a.json", '{"text": ["oak", "elm"]}', "two ways", [TREES, ["oak\n\nelm"]]),
        ("a.json", '{"a": [{"text": "oak"}], "b": [{"text": "elm"}]}', "each of 'a', 'b'", [["oak"]]),
        ("a.jsonl", '{"text": "oak",\n{"text": "elm"}', "line 1: not valid JSON", [["elm"]]),
        ("a.jsonl", '{"text": "oak"}\n7', "line 2: not a JSON object", [["oak"]]),
        ("a.jsonl", '{"text": "oak"}\n{"text": [1]}', "line 2: 'text' is an array", [["oak"]]),
        ("a.jsonl", '{"text": "oak"}\n{"text": "\\ud800"}', "surrogate", [["oak"]]),
        ("a.txt", "id\ttext\n1\toak", "header", [["oak"], None, ["id\ttext", "1\toak"]]),
    ],
)
def test_each_option_that_a_message_offers_gives_its_reading(name, content, cause, readings):
    message = refusal({name: content}, f"^{name}.*{cause}")
    for options, expected in zip(advised(message), readings, strict=True):
        assert expected is None or texts({name: content}, **options) == expected


def test_skipping_bad_rows_does_not_settle_what_is_ambiguous():
    refusal({"a.tsv": (REPORTED / "quotes.tsv").read_bytes()}, "two ways", on_bad_row="skip")


@pytest.mark.parametrize(
    ("name", "wrong", "cause", "mended"),
    [
        ("a.csv", "id,text\n1,oak\n2,e,lm", "quote any text", 'id,text\n1,oak\n2,"elm"'),
        ("a.csv", "id,id,text\n1,1,oak\n2,2,elm", "Rename all but one", "id,n,text\n1,1,oak\n2,2,elm"),
        ("a.csv", "id,text,n\n1,oak,1\ntext,n,key\nelm,2,2", "line 3.*'id'", "id,text,n\n1,oak,1\ntext,n,id\nelm,2,2"),
        ("a.csv", "text,n\noak,1\nid,text,n\n2,elm,2", "line 3.*'id'", "id,text,n\n1,oak,1\nid,text,n\n2,elm,2"),
        ("a.json", '[{"text": "oak"}, {"text": "elm"}', "Mend the file", '[{"text": "oak"}, {"text": "elm"}]'),
        ("a.json", '{"id": [1], "text": ["oak", "elm"]}', "lengths", '{"id": [1, 2], "text": ["oak", "elm"]}'),
        ("a.txt.gz", gzip.compress(b"oak\nelm", mtime=0)[:-3], "Copy it again", gzip.compress(b"oak\nelm", mtime=0)),
    ],
)
def test_a_file_that_is_mended_as_its_message_says(name, wrong, cause, mended):
    refusal({name: wrong}, cause)
    assert texts({name: mended}) == TREES


@pytest.mark.parametrize(
    ("encoding", "text"), [("windows-1252", "é"), ("utf-16", "é"), ("utf-16-le", "é"), ("utf-16-le", "e")]
)
def test_the_encodings_that_a_message_suggests(encoding, text):
    files = {"a.csv": f"id,text\n1,{text}\n".encode(encoding)}
    refusal(files, rf"--encoding.* {encoding}[,. ]")
    assert texts(files, encoding=encoding) == [text]


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table", "values"])
def test_the_columns_that_a_message_lists_include_the_one_with_the_text(orient):
    files = {"a.json": pd.DataFrame({"key": range(100), "body": TREES * 50}).to_json(orient=orient)}
    column = "1" if orient == "values" else "body"
    refusal(files, f"Its columns are .*'{column}'.*--text-column")
    assert texts(files, text_column=column) == TREES * 50


def test_naming_another_column_as_a_message_says():
    files = {"a.csv": "key,body\n1,oak"}
    refusal(files, "'key', 'body'. Name one with --text-column")
    for option in ("id_column", "keep_column", "within"):
        refusal(
            files, f"'key', 'body'. Name one with --{option.replace('_', '-')}", text_column="body", **{option: "n"}
        )
        assert texts(files, text_column="body", **{option: "key"}) == ["oak"]
    files = {"a.jsonl": '{"id": 1, "text": {"en": "oak"}}'}
    refusal(files, r"by its path \('text\.en'\)")
    assert texts(files, text_column="text.en") == ["oak"]


def test_records_in_pages_of_an_api():
    files = {"a.jsonl": '{"id": 1, "data": [{"text": "oak"}]}\n{"id": 2, "data": []}\n{"data": [{"text": "elm"}]}'}
    refusal(files, "Its columns are 'id', 'data'")
    assert texts(files, **advised(refusal(files, "holds objects", text_column="data"))[0]) == TREES
    refusal(files, "no array 'rows'.*records=KEY", read_option="records=rows")


@pytest.mark.parametrize("options", [{"text_column": "AB"}, {"id_column": "UT"}, {"keep_column": "PT"}])
def test_a_table_that_was_taken_for_lines(options):
    files = {"tabs.txt": (REPORTED / "tabs.txt").read_bytes()}
    as_csv, plain_quotes = advised(refusal(files, "^tabs.txt was read as plain text", **options))
    assert len(texts(files, **{"text_column": "AB", **options}, **as_csv, **plain_quotes)) == 3


USES = [{"text_column": ["text", "c"]}, {"keep_column": "c"}, {"within": "c"}, {"where": "c > 0"}, {"id_column": "c"}]


@pytest.mark.parametrize("use", USES, ids=lambda use: next(iter(use)))
@pytest.mark.parametrize(("ending", "form"), [("csv", "text,{}\n{},1"), ("jsonl", '{{"{}": 1, "text": "{}"}}')])
def test_a_file_that_calls_a_column_otherwise(use, ending, form):
    def files(name):
        return {f"a.{ending}": form.format("c", "oak"), f"b.{ending}": form.format(name, "elm")}

    message = refusal(files("d"), rf"^b\.{ending} has no column 'c'.*'d'.* that name in every file", **use)
    assert texts(files("c"), **use) == TREES
    for options in advised(message):
        assert texts(files("d"), **use, **options) == TREES


@pytest.mark.parametrize(
    ("first", "second", "column"),
    [
        ('{"text": "a", "m": {"lang": 1}}', '{"text": "b", "m": {"language": 1}}', "m.lang"),
        ('{"text": "a", "lang": 1}', '{"text": "b"}\n{"text": "c", "language": 1}', "lang"),
        ('{"text": "a", "id": 1}', '{"text": "b"}', "id"),
    ],
    ids=["nested", "in a later record", "ids in one file only"],
)
def test_a_json_file_that_lacks_a_column(first, second, column):
    refusal({"a.jsonl": first, "b.jsonl": second}, f"^b.jsonl has no column '{column}', which a", keep_column=column)


def test_a_sparse_json_field_is_no_error():
    files = {"a.jsonl": '{"text": "oak", "c": 1}\n{"note": 1}', "b.jsonl": '{"text": "elm", "note": 2}', "c.jsonl": ""}
    assert texts(files, keep_column="c") == ["oak", None, "elm"]


def test_a_folder_can_give_the_column_and_a_function_is_none():
    files = {"a.csv": "text,c,year,date\noak,1,2,3", "c=2/b.csv": "text\nelm"}
    assert texts(files, where="c < year(DATE '2020-01-01')") == TREES


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ("1 9007199254740993 null", "long"),
        ("1 1.50 1e3 0.10000000000000001 Infinity NaN", "double"),
        ("1.5 9007199254740993", "string"),
        ("1 9223372036854775808", "string"),
        ("0.1234567890123456789012", "string"),
        ("1e999", "string"),
        ("1e9999999999999999999999", "string"),
        ("true 1", "string"),
    ],
)
def test_a_column_of_numbers_has_a_type_that_rounds_none(numbers, expected):
    lines = "\n".join(f'{{"text": "", "n": {number}}}' for number in numbers.split())
    rows, findings = parsed({"a.jsonl": lines}, keep_column="n")
    assert type_of(findings.kinds[2], keeps_digits=False) == expected
    assert [row["value2"] for row in rows] == [None if each in ("null", "NaN") else each for each in numbers.split()]


def test_what_is_past_the_limit_is_told_the_limit(monkeypatch):
    for module in ("json_records", "plain"):
        monkeypatch.setattr(f"tfidf_spark.reading.{module}.MOST_WHOLE_CHARACTERS", 30)
    oak, elm, long = '{"text": "oak"}', '{"text": "elm"}', '{"text": "' + "ash " * 30 + '"}'
    for lines, place in [([long, oak, elm], 1), ([oak, long, elm], 2), ([oak, elm, long], 3)]:
        files = {"a.jsonl": "\n".join(lines)}
        (options,) = advised(refusal(files, f"line {place}: the limit for a line is 30 characters"))
        assert texts(files, **options) == TREES
        assert parsed(files, **options)[1].dropped == {"malformed records": 1}
    refusal({"a.json": f"[{oak}, {elm}]"}, "limit for that is 30 characters. Save it as JSON Lines")
    assert texts({"a.jsonl": f"{oak}\n{elm}"}) == TREES
    files = {"a.md": "oak\nelm\n" * 5}
    (options,) = advised(refusal(files, "over 30 characters"))
    assert texts(files, **options) == TREES * 5
    refusal({"a.html": "<p>oak and ash</p><p>elm and fir</p>"}, "Split the file")
    assert texts({"a.html": "<p>oak and ash</p>", "b.html": "<p>elm and fir</p>"}) == ["oak and ash", "elm and fir"]


def test_terms_come_as_arrays_in_json_only():
    assert texts({"a.json": '{"text": ["new york", ""]}'}, pretokenized=True) == [["new york", ""]]
    assert texts({"a.json": '{"text": [["a b"], []]}'}, pretokenized=True) == [["a b"], []]
    refusal({"a.jsonl": '{"text": "oak"}'}, "not an array of strings", pretokenized=True)
    refusal({"a.csv": "text\noak"}, "Drop it, or save the terms as arrays in JSON Lines", pretokenized=True)
    assert texts({"a.csv": "text\noak"}) == ["oak"]


def test_read_options_fit_their_format():
    files = {"a.csv": "id:text\n1:'o:\\'k'"}
    for wrong in ("header=true", "sep=::", "orient=columns"):
        refusal(files, "CSV takes sep, quote and escape", read_option=wrong)
    assert texts(files, read_option=["delimiter=:", "quote='", "escape=\\"]) == ["o:'k"]
    assert texts({"a.json": '["oak"]'}, read_option="quote=", against="b.csv") == ["oak"]


def test_a_file_that_an_executor_cannot_open(tmp_path):
    def read():
        file = InputFile(str(tmp_path / "a.txt"), "a.txt", 0)
        return next(parse_files([Part(file)], request_for("lines", Settings()), skips_bad=False))

    with pytest.raises(InputError, match=r"Cannot read a\.txt"):
        read()
    (tmp_path / "a.txt").write_text("oak")
    assert read()["value1"][0].as_py() == "oak"


def test_two_used_columns_whose_names_differ_only_in_case():
    refusal({"a.csv": "text,Text\noak,elm"}, "'text', 'Text'. Rename one", keep_column="Text")
    assert texts({"a.csv": "text,Text\noak,elm"}) == ["oak"]
    assert texts({"a.csv": "text,Title\noak,elm"}, keep_column="Title") == ["oak"]
