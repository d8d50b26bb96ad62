"""`show`, `search` and the report."""

import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from tests.support import ROOT, pairs_in, rows, sample_texts, write_parquet
from tfidf_spark.cli import main

FORMAT_1 = ROOT / "tests/fixtures/format_1"
MARKUP = "<script>alert(1)</script> <img src=x> [bold]{{ 7 * 7 }} \x1b[2J\u202e"


@pytest.fixture
def ask(capsys):
    def asked(*call, status=0):
        capsys.readouterr()
        assert main(list(map(str, call))) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in call else printed.err if status else printed.out

    return asked


def test_show_prints_a_summary_or_a_document(ask):
    assert ask("show", FORMAT_1, "--json")["counts"]["documents"] == 20
    assert ask("show", FORMAT_1).split()[:2] == ["documents", "20"]
    found = ask("show", FORMAT_1, "black-tea", "--json")
    assert sorted((each["id"], each["score"]) for each in found["neighbors"]) == [
        (b, score) for a, b, _, score in pairs_in(FORMAT_1) if a == "black-tea"
    ]
    assert [each["term"] for each in found["terms"][:2]] == [
        term for key, _, term, _ in rows(FORMAT_1 / "keywords") if key == "black-tea"
    ]
    assert "tea-brewing" in ask("show", FORMAT_1, "black-tea")


def test_what_cannot_be_answered_is_said(ask, tmp_path):
    assert "No document has the id 'coffee'" in ask("show", FORMAT_1, "coffee", status=2)
    assert "No word of the query is in the vocabulary" in ask("search", FORMAT_1, "zebra!", status=2)
    assert "No word" in ask("search", FORMAT_1, "", status=2)
    assert "not a finished output" in ask("show", tmp_path, status=2)


def test_looking_needs_no_spark():
    calls = f"main(['show', '{FORMAT_1}', 'black-tea']) + main(['search', '{FORMAT_1}', 'tea'])"
    code = f"import sys; from tfidf_spark.cli import main; sys.exit({calls} + ('pyspark' in sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_a_search_gives_the_scores_of_a_batch_run(run, ask):
    query = "Brewing teas, in zebra harbour waters: a tea"
    output, _ = run([*sample_texts(), query], model=FORMAT_1)
    first, _ = run(sample_texts(), model=FORMAT_1, top_k=0)
    expected = sorted((rank, b, score) for a, b, rank, score in pairs_in(output) if a == 21)
    assert len(expected) > 3
    assert [(each["rank"], each["id"], each["score"]) for each in ask("search", first, query, "--json")] == expected


def test_a_bm25_model_is_searched_by_the_sum_of_its_weights(run, ask):
    output, _ = run(["plum plum pear fig", "plum pear kiwi", "plum lime"], weighting="bm25", top_k=0)
    best = ask("search", output, "fig pear zebra", "--json")[0]
    assert (best["id"], best["score"]) == (1, pytest.approx(0.188001 + 0.392332, abs=1e-6))


def test_users_text_stays_text_in_the_report_and_the_terminal(run, ask, tmp_path):
    texts = [MARKUP + " oak", MARKUP + " elm", "fir"]
    source = write_parquet(tmp_path / "<b>.parquet", texts, [MARKUP, "b", "c"], title=texts)
    output, _ = run(
        source, report=True, clusters=True, min_score=0.1, keep_column="title", token_pattern=r"\S+", explain=9
    )

    page, tags, texts = HTMLParser(), set(), []
    page.handle_starttag = lambda tag, attributes: tags.update([tag, *(name for name, _ in attributes)])
    page.handle_data = texts.append
    page.feed((output / "report.html").read_text("utf-8"))
    assert not tags & {"script", "img", "b", "src", "href"}
    for printed in ("".join(texts), ask("show", output, "b"), ask("search", output, "oak")):
        assert "<script>alert(1)</script> <img src=x> [bold]{{ 7 * 7 }} \\x1b[2J\\u202e" in printed
        assert not set(printed) & set("\x1b\u202e")


def report_tables(output):
    """The cells of the report's bands, and of its examples."""
    tables = re.findall("<table>(.*?)</table>", (output / "report.html").read_text("utf-8"), re.DOTALL)[:2]
    cells = [[re.findall("<td.*?>(.*?)</td>", row) for row in table.split("<tr>")] for table in tables]
    return [
        [[text for cell in row if (text := re.sub("<.*?>", " ", cell).strip())] for row in rows if row]
        for rows in cells
    ]


def test_the_report_counts_copies_once(run):
    texts = ["oak elm ash fir"] * 20 + ["oak elm ash yew"] * 2 + ["box bay", "box bay fig"]
    output, _ = run(texts, report=True, weighting="counts", measure="jaccard", top_k=30, unique_pairs=True)
    bands, examples = report_tables(output)
    # 190 + 1 pairs join copies, 20 × 2 are the same pair at 3/5, and one is at 2/3.
    assert bands == [["0.9 – 1", "0", "0", "191"], ["0.6 – 0.7", "2", "1", "232"]]
    assert examples == [["0.667", "23 box bay", "24 box bay fig"], ["0.600", "1 oak elm ash fir", "21 oak elm ash yew"]]


def test_the_report_spans_a_similarity_with_no_bound_and_keeps_exact_matches(run, tmp_path):
    other = write_parquet(tmp_path / "other.parquet", ["oak " * 5, "oak " * 5, "oak"])
    output, _ = run(["oak " * 5], against=other, report=True, weighting="counts", measure="dot")
    assert report_tables(output)[0] == [["22.5 – 25", "1", "1", "2"], ["5 – 7.5", "1", "0", "3"]]
