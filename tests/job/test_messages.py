"""A message says which corpus is at fault, in the caller's own spelling, and gives a remedy that works."""

import pandas as pd
import pytest

import tfidf_spark
from tests.support import REPORTED, ROOT, pairs_in, write_parquet
from tfidf_spark import InputError, Tfidf, similar_pairs
from tfidf_spark.cli import main

FORMAT_1 = ROOT / "tests/fixtures/format_1"


def test_the_corpus_at_fault_is_named_with_its_own_option(run, tmp_path):
    good = write_parquet(tmp_path / "good.parquet", ["oak", "elm"])
    (other := tmp_path / "other.csv").write_text("id,name\n1,oak\n")
    with pytest.raises(InputError, match=r"^OTHER: .*no column 'text'.*--against-text-column"):
        run(good, against=other)
    assert len(pairs_in(run(good, against=other, against_text_column="name")[0])) == 1
    with pytest.raises(InputError, match=r"^INPUT: .*repeated: 7"):
        run(write_parquet(tmp_path / "twice.parquet", ["oak", "elm"], [7, 7]), against=good)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Tfidf(max_df=0.5), "^max_df must be"),
        (lambda: Tfidf(k1=2), "^k1 and b belong to BM25. Add weighting='bm25' or tf='bm25'"),
        (lambda: similar_pairs(None, top_k="all"), "^top_k='all' needs a threshold. Add min_score"),
        (lambda: Tfidf().fit(pd.DataFrame({"id": [1], "text": ["oak"]})), r"not a pandas DataFrame.*createDataFrame"),
        (lambda: tfidf_spark.run(pd.DataFrame({"id": [1], "text": ["oak"]})), "createDataFrame"),
    ],
)
def test_python_callers_are_answered_in_python(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_mistyped_id_gets_the_nearest_ones(capsys):
    assert main(["show", str(FORMAT_1), "Blakc-tea"]) == 2
    assert "The nearest are 'black-tea', " in capsys.readouterr().err


def test_what_a_local_manifest_rules_out_is_refused_before_spark_starts(capsys, tmp_path):
    assert main(["run", "in", str(tmp_path / "out"), "--extend", str(FORMAT_1), "--top-k", "7"]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "--top-k '7' contradicts" in line


def test_two_documents_with_no_pair_get_a_remedy(run):
    output, manifest = run(REPORTED / "two.jsonl")
    assert pairs_in(output) == []
    assert "--weighting sklearn" in manifest.notes[-1]
    assert len(pairs_in(run(REPORTED / "two.jsonl", weighting="sklearn")[0])) == 2
