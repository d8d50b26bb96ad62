"""Every command in the sh blocks of docs/recipes.md runs as it stands, and gives what the page says."""

import re
import shlex

import pytest

from tests.support import ROOT, pairs_in, rows
from tfidf_spark.cli import main

pytestmark = pytest.mark.slow


def sections():
    """For each heading that has commands below it, their arguments."""
    page, found = (ROOT / "docs/recipes.md").read_text("utf-8"), {}
    for section in page.split("\n## ")[1:]:
        code = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL)).replace("\\\n", "")
        if commands := [shlex.split(line, comments=True) for line in code.splitlines() if line.strip()]:
            found[section.splitlines()[0]] = commands
    return found


def matched_catalogues(out):
    gold = [line.split(",") for line in (ROOT / "examples/catalogues/gold.csv").read_text().split()[1:]]
    assert list(map(list, rows(out / "matches/pairs", "id", "neighbor_id"))) == gold
    assert ("Brennel Kettle KX-170", "34.00") in rows(out / "matches/pairs", "name", "neighbor_price")


def cleaned_firms(out):
    assert rows(out / "firms/documents", "name") == [
        (name,) for name in ("Cafe Marigold", "Harrow & Finch Bakery", "KLT Freight", "Quarry Books", "T.L.K. Haulage")
    ]
    assert {("4", "5"), ("8", "10")} < set(rows(out / "firms/duplicates", "id", "kept_id"))


def cleaned_pages(out):
    assert rows(out / "pages/documents", "id", "site") == [
        ("bread", "a.example"),
        ("bread-quoted", "b.example"),
        ("ferry-shared", "c.example"),
    ]


def found_passages(out):
    assert pairs_in(out / "overlap") == [
        ("copied", "harbour-dredging", 1, 1),
        ("copied", "harbour-ferries", 2, 3 / 6),
        ("edited", "sourdough-starter", 1, pytest.approx(6 / 7)),
    ]


def ranked_documents(out):
    best = {query: document for query, document, rank, _ in pairs_in(out / "ranked") if rank == 1}
    assert (best["q1"].split("-")[0], best["q2"].split("-")[0]) == ("harbour", "sourdough")


def scored_list(out):
    assert len(pairs_in(out / "scored")) == 6


RESULTS = {
    "Match two catalogues": matched_catalogues,
    "Clean a list of firms": cleaned_firms,
    "Deduplicate a training corpus": cleaned_pages,
    "Find a test set's passages in a corpus": found_passages,
    "Rank documents for many queries": ranked_documents,
    "Score a list of pairs": scored_list,
}


def test_each_expected_result_belongs_to_a_section():
    assert RESULTS.keys() <= sections().keys()


@pytest.mark.parametrize("heading", sections())
def test_the_commands_run(heading, spark, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    for program, *arguments in sections()[heading]:
        assert (program, main(arguments)) == ("tfidf-spark", 0), capsys.readouterr().err
    if heading in RESULTS:
        RESULTS[heading](tmp_path / "out")
