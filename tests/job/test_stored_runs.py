"""Whatever reads a stored run checks it, and publishing puts only a whole one in place."""

import json
import shutil
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager, suppress

import pyarrow.parquet as pq
import pytest

from tests.support import ROOT, SAMPLE, made_up_texts, pairs_in, rows, snapshot, vectors_in, write_parquet
from tfidf_spark import InputError, TfidfModel
from tfidf_spark.cli import main

FORMAT_1 = ROOT / "tests/fixtures/format_1"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "stored")


@contextmanager
def meanwhile(monkeypatch, act):
    """Do something in the middle of a run: once, when it starts to look for pairs."""
    from tfidf_spark.job.timeline import Timeline

    stage, pending = Timeline.stage, [act]

    def acting(self, name, *rest):
        if name == "pairs" and pending:
            pending.pop()()
        return stage(self, name, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Timeline, "stage", acting)
        yield
    assert not pending


def cut_short(file):
    file.write_bytes(file.read_bytes()[:-9])


def drop_a_row(file):
    pq.write_table(pq.read_table(file)[1:], file)


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), cut_short, drop_a_row], ids=["gone", "cut", "short"])
@pytest.mark.parametrize("table", ["vectors", "pairs", "vocabulary", "clusters"])
def test_a_damaged_table_is_named_by_all_that_read_it(run, spark, stored, capsys, table, damage):
    damage(max((stored / table).glob("part-*"), key=lambda file: file.stat().st_size))
    for call in (["show", str(stored)], ["show", str(stored), "black-tea"], ["search", str(stored), "tea"]):
        assert main(call) == 2
        assert f"damaged: {table}/" in capsys.readouterr().err
    for option in ("model", "extend"):
        with pytest.raises(InputError, match=f"damaged: {table}/"):
            run(SAMPLE, **{option: stored})
    with pytest.raises(InputError, match=f"damaged: {table}/"):
        TfidfModel.load(stored, spark)


def test_an_earlier_run_that_is_replaced_while_it_is_read_fails_the_increment(run, tmp_path, monkeypatch):
    (first, _), (other, _) = (run(made_up_texts(20, seed), top_k=2) for seed in (1, 2))

    def replace():
        shutil.rmtree(first)
        other.rename(first)

    with meanwhile(monkeypatch, replace), pytest.raises(InputError, match="changed while it was being read"):
        run(write_parquet(tmp_path / "new.parquet", ["w1 w2"], [99]), tmp_path / "out", extend=first)
    assert not (tmp_path / "out").exists()


def test_a_manifest_opens_though_it_lacks_a_setting_or_a_field_or_has_one_more(run, spark, stored):
    manifest = json.loads((stored / "_manifest.json").read_text())
    del manifest["settings"]["keep_case"], manifest["settings"]["split"], manifest["notes"], manifest["features_column"]
    (stored / "_manifest.json").write_text(json.dumps(manifest | {"a_later_field": 1}))
    assert TfidfModel.load(stored, spark).size == 165
    assert main(["show", str(stored), "black-tea"]) == 0
    assert vectors_in(run(SAMPLE, model=stored, top_k=0)[0] / "vectors") == vectors_in(stored / "vectors")


@pytest.mark.slow
def test_an_increment_explains_as_a_model_run_does_with_a_vocabulary_too_large_to_broadcast(run, tmp_path):
    texts, small = [" ".join(f"w{n}" for n in range(9 * at, 9 * at + 18)) for at in range(12)], {"task_memory": "64k"}
    first, _ = run(texts[:10], explain=2, top_k=2, **small)
    extended, _ = run(write_parquet(tmp_path / "new.parquet", texts[10:], [11, 12]), extend=first, **small)
    whole, _ = run(texts, model=first, explain=2, top_k=2)
    assert len(rows(first / "vocabulary")) > 80
    assert rows(extended / "pairs") == rows(whole / "pairs")


def test_files_that_the_driver_cannot_see_are_not_published_as_an_empty_table(run, tmp_path, monkeypatch):
    from tfidf_spark.job import execute

    write = execute.write_tables

    def write_elsewhere(*given):
        write(*given)
        for file in tmp_path.glob(".*/*/output/vocabulary/part-*"):
            file.unlink()

    monkeypatch.setattr(execute, "write_tables", write_elsewhere)
    with pytest.raises(InputError, match=r"vocabulary/ has no file.*do not see the same folder"):
        run(["oak elm", "oak", "fir"], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_private_output_stays_private_and_so_is_what_is_staged_for_it(run, tmp_path, monkeypatch):
    (output := tmp_path / "out").mkdir(0o700)
    staged = []
    for overwrite in (False, True):
        with meanwhile(monkeypatch, lambda: staged.extend(each.stat() for each in tmp_path.glob(".out*/*/output"))):
            run(["oak elm", "oak", "fir"], output, overwrite=overwrite)
        assert stat.S_IMODE(output.stat().st_mode) == 0o700
    assert [stat.S_IMODE(each.st_mode) for each in staged] == [0o700, 0o700]


def test_of_two_runs_at_once_on_a_new_output_the_later_is_refused(run, tmp_path, monkeypatch):
    output, earlier = tmp_path / "out", {}

    def run_another():
        earlier.update(snapshot(run(["yew box", "yew", "fig"], output)[0]))

    with meanwhile(monkeypatch, run_another), pytest.raises(InputError, match="--overwrite"):
        run(["oak elm", "oak", "fir"], output)
    assert snapshot(output) == earlier


@pytest.mark.slow
def test_an_increment_of_copies_onto_copies_finds_links_in_proportion_to_them(run, tmp_path, monkeypatch):
    from tfidf_spark.stages import clusters

    stars, log = clusters.stars, tmp_path / "links"

    def counted(tables, capacity):
        tables = list(tables)
        with log.open("a") as file:
            print(sum(map(len, tables)), file=file)
        return stars(tables, capacity)

    first, _ = run(["oak elm"] * 3000 + ["fir"], clusters=True, min_score=0.9, top_k=1)
    monkeypatch.setattr(clusters, "stars", counted)
    output, _ = run(write_parquet(tmp_path / "new.parquet", ["oak elm"] * 3000, range(5000, 8000)), extend=first)
    assert set(rows(output / "clusters", "cluster_id", "size")) == {(1, 6000), (3001, 1)}
    assert len(pairs_in(output)) == 6000
    assert sum(map(int, log.read_text().split())) < 10 * 6000


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_a_signal_ends_a_run_with_one_line_and_the_customary_status(tmp_path, stop):
    call = [sys.executable, "-m", "tfidf_spark", "run", str(SAMPLE), str(tmp_path / "out")]
    with subprocess.Popen(call, stderr=subprocess.PIPE, text=True, cwd=ROOT) as job:
        with suppress(StopIteration):
            next(line for line in job.stderr if "counting terms" in line)
        job.send_signal(stop)
        said = job.stderr.read()
    assert (job.returncode, said) == (128 + stop, f"tfidf-spark: stopped by {stop.name}\n")
    assert list(tmp_path.iterdir()) == []
