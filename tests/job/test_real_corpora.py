"""Checks on public data, which run when TFIDF_DATA (default: ../shared/data) has it."""

import json
import os
from pathlib import Path

import pytest

from tests.reading.test_records import read
from tests.support import ROOT, rows
from tfidf_spark import InputError

DATA = Path(os.environ.get("TFIDF_DATA", ROOT.parent / "shared/data"))
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="needs the public corpora")


def test_the_textbooks_df_in_shakespeare(run):
    output, _ = run(DATA / "shakespeare.parquet", token_pattern=r"\w+(?:['-]\w+)*", top_k=0)
    df = dict(rows(output / "vocabulary", "term", "df"))
    terms = ["romeo", "salad", "falstaff", "forest", "battle", "wit", "fool", "good", "sweet"]
    assert [df[term] for term in terms] == [1, 2, 4, 12, 21, 34, 36, 37, 37]


@pytest.mark.parametrize(
    ("name", "column", "encoding", "count"),
    [
        ("castle-solutions.csv", "Why did you choose your troop deployment?", None, 1349),
        ("cabinet-turnover.csv", "president", None, 379),
        ("events.csv", "snippet", "windows-1252", 74),
        ("DBLP2.csv", "title", "latin-1", 2616),
        (
            "poll-of-pollsters-anonymous-answers-3.tsv",
            "Do you ever poll from registered voter lists rather than call at random?",
            "latin-1",
            17,
        ),
    ],
)
def test_files_as_their_authors_saved_them(name, column, encoding, count):
    content = (DATA / "as_saved" / name).read_bytes()
    if encoding:
        with pytest.raises(InputError, match="--encoding"):
            read(content, name, ("id", column))
    items = read(content, name, ("id", column), encoding=encoding or "utf-8")
    assert len(items) == count


def test_csv_spectrum():
    paths = sorted((DATA / "as_saved/csv-spectrum/csvs").iterdir())
    assert len(paths) == 11
    for path in paths:
        cells = (path.parent.parent / "json" / f"{path.stem}.json").read_text("utf-8")
        # Some copies of the *_crlf files have lost their CRs.
        expected = json.loads(cells if b"\r" in path.read_bytes() else cells.replace("\\r", ""))
        items = read(path.read_bytes(), columns=tuple(expected[0]))
        assert [item.values for item in items] == [list(each.values()) for each in expected]
