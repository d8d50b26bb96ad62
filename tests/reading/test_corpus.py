"""Folders, globs and tables as documents."""

import gzip

import pyarrow as pa
import pyarrow.orc
import pytest

from tests.support import rows, write_parquet
from tfidf_spark import InputError
from tfidf_spark.errors import input_errors_unwrapped
from tfidf_spark.reading.corpus import corpus_of, read_corpus
from tfidf_spark.reading.sources import find_source
from tfidf_spark.settings import Settings


@pytest.fixture
def read(spark, tmp_path):
    """Write these files, and read the folder or a part of it. Gives the sorted documents and the corpus."""

    def read_files(files, location="", **options):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        settings = Settings(**options)
        source = find_source(spark, location if ":" in location else str(tmp_path / location), settings)
        corpus = read_corpus(spark, source, settings)
        return sorted(corpus.documents.collect()), corpus

    return read_files


def test_a_tree_of_texts_counts_what_it_passes_over(read):
    found, corpus = read(
        {"a.txt": "oak", "_posts/_b.md": "", "c/d.TXT.gz": gzip.compress(b"elm"), "e.png": "", ".hidden.txt": ""}
    )
    assert found == [("_posts/_b.md", ""), ("a.txt", "oak"), ("c/d.TXT.gz", "elm")]
    assert corpus.dropped == {"files passed over": 2}


def test_one_text_file_is_a_list_unless_it_is_split(read):
    assert read({"a.txt": "oak\n\nelm\n"}, "a.txt")[0] == [("a.txt:1", "oak"), ("a.txt:3", "elm")]
    assert read({}, "a.txt", split="paragraph")[0] == [("a.txt#1", "oak"), ("a.txt#2", "elm\n")]


def test_csv_files_with_columns_in_different_orders_and_a_glob(read):
    files = {"a.csv": "id,text\n007,oak\n,\n", "b.tsv": "Text\tID\nelm\tNA\n", "README.md": "About", "empty.csv": ""}
    found, corpus = read(files)
    assert (found, corpus.dropped) == ([("007", "oak"), ("NA", "elm")], {"empty records": 1, "files passed over": 1})
    assert read({}, "*.tsv")[0] == [("NA", "elm")]


def test_a_link_has_the_format_of_its_own_name(read, tmp_path):
    (tmp_path / "corpus.csv").symlink_to(tmp_path / "blobs/3f9a")
    assert read({"blobs/3f9a": "id,text\n1,oak"}, "corpus.csv")[0] == [("1", "oak")]


def test_json_keeps_types_that_a_column_agrees_on(read):
    lines = '{"id": 9007199254740993, "text": "oak", "m": {"n": 1.5}, "b": 1}\n{"id": 2, "m": {"n": 2}, "b": "x"}'
    assert read({"a.jsonl": lines}, keep_column=["m.n", "b"])[0] == [
        (2, None, (2.0, "x")),
        (2**53 + 1, "oak", (1.5, "1")),
    ]
    assert read({}, where="m.n < 2 AND b != 'm.n'")[0] == [(2**53 + 1, "oak")]


def test_where_does_not_open_the_partitions_that_it_rules_out(read):
    files = {"year=2024/a.jsonl": "damaged", "year=2025/a.jsonl": '{"text": "oak"}'}
    found, corpus = read(files, where="year > 2024", keep_column="year")
    assert (found, corpus.has_generated_ids) == ([("year=2025/a.jsonl:1", "oak", (2025,))], True)


def test_parquet_in_plain_subfolders_and_partitions_that_look_like_numbers(read, tmp_path):
    write_parquet(tmp_path / "tree/a [1].parquet", ["oak"], [1])
    write_parquet(tmp_path / "tree/more/b.parquet", ["elm"], [2])
    write_parquet(tmp_path / "lake/shop=007/a.parquet", ["fir"], [3])
    assert read({"tree/notes.docx": ""}, "tree")[0] == [(1, "oak"), (2, "elm")]
    assert read({}, "lake", keep_column="shop")[0] == [(3, "fir", ("007",))]


def test_a_parquet_file_without_the_text_column_is_not_read_as_nulls(run, tmp_path):
    write_parquet(tmp_path / "a.parquet", ["oak"], [1])
    for number in range(22):  # These have the column, and only their texts are missing.
        write_parquet(tmp_path / f"a{number}.parquet", [None], [10 + number], note=["none yet"])
    pa.parquet.write_table(pa.table({"id": [2], "body": ["elm"]}), tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"b\.parquet has no column 'text'"):
        run(tmp_path, tmp_path.parent / "never")


@pytest.mark.parametrize("secret", ["k9", "open\nsesame"])
def test_sparks_error_does_not_repeat_a_read_options_value(read, tmp_path, secret):
    write_parquet(tmp_path / "a.parquet", ["oak"])
    with pytest.raises(InputError, match=r"cannot read.*\*\*\*") as raised:
        read({}, "a.parquet", read_option=[f"recursiveFileLookup={secret}"])
    assert secret.split()[0] not in str(raised.value).partition(" as parquet")[2]


def test_orc_a_table_and_another_spark_source(read, spark, tmp_path):
    pyarrow.orc.write_table(pa.table({"id": [1], "text": ["oak"]}), tmp_path / "a.orc")
    assert read({}, "a.orc")[0] == [(1, "oak")]
    spark.read.orc(str(tmp_path / "a.orc")).write.saveAsTable("trees")
    assert read({}, "table:default.trees")[0] == [(1, "oak")]
    options = {"id_column": "path", "text_column": "content", "read_option": ["pathGlobFilter=*.bin"]}
    assert [row["text"] for row in read({"b.bin": "elm"}, format="binaryFile", **options)[0]] == ["elm"]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"a.jsonl": '{"id": 1, "body": "oak"}'}, {}, "no column 'text'. Its columns are 'id', 'body'"),
        (
            {"a.jsonl": '{"id": 1, "text": "a"}', "b.jsonl": '{"id": 2, "body": "b"}'},
            {},
            r"b\.jsonl has no column 'text'",
        ),
        ({"a.csv": "id,text\n1,oak"}, {"id_column": "key"}, "no column 'key'"),
        ({"a.csv": "id,text\n1,oak"}, {"where": "year > 1"}, "'year > 1' is wrong"),
        ({"a.csv": "id,text\n1,oak,elm"}, {}, r"a\.csv, line 2: 3 cells.*--on-bad-row skip"),
        ({"a.csv": "id,text,score\n1,a,2"}, {"keep_column": "score"}, "own column 'score'"),
        ({"a.csv": "", "b.json": ""}, {}, "several formats"),
        ({"a.parquet": "not parquet"}, {}, "Cannot read a.parquet"),
        ({"a.parquet": "", "_delta_log/0.json": ""}, {}, "--format delta"),
    ],
)
def test_an_input_that_cannot_be_read_for_sure(read, files, options, message):
    with pytest.raises(InputError, match=message), input_errors_unwrapped():
        read(files, **options)


def test_skipped_records_are_written_and_counted(run, tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n1,oak\n2,oak,elm\n3,fir\n")
    output, manifest = run(tmp_path / "a.csv", on_bad_row="skip", top_k=0)
    assert [(where, reason[:7]) for where, reason in rows(output / "rejected")] == [("a.csv, line 3", "3 cells")]
    assert (manifest.dropped, manifest.counts["documents"]) == ({"malformed records": 1}, 2)


def test_a_dataframe_is_filtered_and_its_documents_selected(docs):
    frame = docs("oak", "7")
    with pytest.raises(InputError, match=r"'key > 1' is wrong.*The columns are 'id', 'text'"):
        corpus_of(frame, Settings(where="key > 1"))
    assert corpus_of(frame, Settings(where="id > 1")).documents.collect() == [(2, "7")]


def test_the_remedies_for_a_cast_that_fails(spark, read):
    if spark.conf.get("spark.sql.ansi.enabled") != "true":
        pytest.skip("Without ANSI mode the cast gives null.")
    with pytest.raises(InputError, match="Compare as text in --where, or use try_cast"), input_errors_unwrapped():
        read({"a.csv": "id,text,year\n1,oak,2025\n2,elm,unknown"}, where="year = 2025")
    for condition in ("year = '2025'", "try_cast(year AS int) = 2025"):
        assert read({}, where=condition)[0] == [("1", "oak")]


def test_the_remedies_for_a_table_or_source_that_spark_does_not_know(read, spark, docs):
    with pytest.raises(InputError, match=r"no table 'grove'. Check its name"):
        read({}, "table:grove")
    docs("oak").createOrReplaceTempView("grove")
    assert read({}, "table:grove")[0] == [(1, "oak")]
    with pytest.raises(InputError, match=r"Check --format, and add its connector with --conf spark\.jars\.packages"):
        read({"a.csv": "id,text\n1,oak"}, format="cvs")
    with pytest.raises(InputError, match=r"cannot open nowhere://lake/a.*Add its connector"):
        read({}, "nowhere://lake/a")
    assert read({}, format="csv")[0] == [("1", "oak")]
