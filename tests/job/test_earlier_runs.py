"""`--model`, `--extend`, and an output of format 1 as it was stored."""

from datetime import datetime

import pytest

from tests import brute
from tests.support import ROOT, SAMPLE, made_up_texts, pairs_in, rows, snapshot, vectors_in, write_parquet
from tfidf_spark import InputError, TfidfModel
from tfidf_spark.search import plan

FORMAT_1 = ROOT / "tests/fixtures/format_1"


def test_a_model_keeps_its_weights_drops_what_it_pruned_and_appends_what_is_new(run):
    first, _ = run(["the harbor bakery", "the maple garage"], weighting="sklearn", max_df=1)
    second, manifest = run(["the harbor bakery", "harbor bakery equipment leasing"], model=first, tf="count")
    assert vectors_in(second / "vectors")[1] == vectors_in(first / "vectors")[1]
    assert round(pairs_in(second)[0][3], 6) == 0.707107
    assert rows(second / "vocabulary", "index", "term")[4:] == [(4, "equipment"), (5, "leasing")]
    assert manifest.counts["unknown_share"] == pytest.approx(2 / 7)
    with pytest.raises(InputError, match="--stem 'english' contradicts"):
        run(["oak"], model=first, stem="english")
    with pytest.raises(InputError, match="overlaps"):
        run(["oak"], first, model=first, overwrite=True)


@pytest.mark.local_cluster
@pytest.mark.parametrize(
    ("options", "threshold"),
    [
        ({"top_k": 3, "min_score": 0.3, "clusters": True, "explain": 1}, 0.3),
        ({"top_k": 2, "measure": "manhattan", "within": "shop"}, None),
    ],
)
def test_an_increment_equals_brute_force(run, tmp_path, options, threshold):
    texts, shops = made_up_texts(130, seed=5), {key: "ab"[key % 2] for key in range(200)}
    first, _ = run(
        write_parquet(tmp_path / "first.parquet", texts[:100], shop=[shops[key] for key in range(1, 101)]), **options
    )
    before = snapshot(first)
    (tmp_path / "gone.txt").write_text("".join(f"{key}\n" for key in [*range(1, 12), 999]))
    lines = [f"{key},{text} fresh,{shops[key]}\n" for key, text in zip(range(91, 121), texts[100:], strict=True)]
    (tmp_path / "batch.csv").write_text("id,text,shop\n" + "".join(lines))
    second, manifest = run(tmp_path / "batch.csv", extend=first, remove=tmp_path / "gone.txt")

    old, vectors = vectors_in(first / "vectors"), vectors_in(second / "vectors")
    assert sorted(vectors) == list(range(12, 121))
    assert [key for key in range(12, 101) if vectors[key] != old[key]] == list(range(91, 101))
    groups = shops if "within" in options else None
    assert pairs_in(second) == brute.pairs(
        vectors, options["top_k"], options.get("measure", "cosine"), threshold, groups=groups
    )
    if threshold:
        assert rows(second / "clusters") == brute.clusters(vectors, brute.pairs(vectors, "all", threshold=threshold))
    assert manifest.counts["growth_since_fit"] == pytest.approx(0.09)
    assert "1 of the ids to remove" in manifest.notes[0]
    assert snapshot(first) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "options"),
    [
        ("here", {"top_k": 3, "measure": "manhattan"}),
        ("here", {"top_k": "all", "min_score": 0.2}),
        ("here", {"top_k": 2, "keep_column": "seen"}),
        ("with little memory", {"top_k": 2, "within": "shop"}),
        ("with little memory", {"top_k": 3}),
        ("lake", {"top_k": 3}),
    ],
)
def test_increments_on_increments_over_shards_and_small_blocks(run, tmp_path, on_lake, monkeypatch, place, options):
    texts, where = made_up_texts(150, seed=8), on_lake if place == "lake" else str

    def batch(name, start, end, ids):
        seen = [datetime(2025, 1, 1, key % 24) for key in ids]
        return write_parquet(tmp_path / f"{name}.parquet", texts[start:end], ids, seen=seen, shop=["a"] * len(ids))

    run(batch("first", 0, 110, range(0, 220, 2)), where(tmp_path / "0"), **options)
    monkeypatch.setattr(plan, "grid_for", lambda *_, **__: (2, 2))
    # New ids lie between the old ones, so that they win some ties and lose others. The last batch replaces.
    memory = "32k" if place == "with little memory" else "1m"
    for number, (start, end, ids) in enumerate([(110, 135, range(1, 200, 8)), (135, 150, range(20, 35))], 1):
        earlier, output = tmp_path / str(number - 1), tmp_path / str(number)
        run(batch(f"batch{number}", start, end, ids), where(output), extend=where(earlier), task_memory=memory)
        vectors = vectors_in(output / "vectors")
        assert set(vectors) == {*vectors_in(earlier / "vectors"), *ids}
        expected = brute.pairs(vectors, options["top_k"], options.get("measure", "cosine"), options.get("min_score"))
        assert pairs_in(output) == expected
    if "keep_column" in options:
        assert all(seen.hour == key % 24 for key, seen in rows(output / "pairs", "neighbor_id", "neighbor_seen"))


def test_sync_finds_what_was_added_changed_and_removed(run, tmp_path):
    texts, seen = made_up_texts(60, seed=2), [datetime(2025, 1, 1)] * 60
    first, _ = run(write_parquet(tmp_path / "a.parquet", texts, seen=seen), top_k=2, keep_column="seen")
    texts[10], seen[20] = "w1 w2 fresh", datetime(2025, 1, 1, microsecond=1)
    now = write_parquet(tmp_path / "b.parquet", [*texts[3:], "w5 w7"], range(4, 62), seen=[*seen[3:], None])
    second, manifest = run(now, extend=first, sync=True)
    assert (manifest.counts["added"], manifest.counts["replaced_or_removed"]) == (3, 5)
    assert rows(second / "vectors", "id", "seen") == rows(now, "id", "seen")
    assert pairs_in(second) == brute.pairs(vectors_in(second / "vectors"), 2)
    assert set(rows(second / "pairs", "neighbor_id", "neighbor_seen")) <= set(rows(now, "id", "seen"))
    with pytest.raises(InputError, match="no documents"):
        run(now, extend=first, sync=True, where="id < 0")


def test_a_replaced_document_takes_all_its_old_parts_with_it(run):
    first, _ = run(["oak\nelm\nash", "oak"], split="line", top_k=0)
    second, _ = run(["fir"], extend=first)
    assert rows(second / "vectors", "id") == [("1#1",), ("2#1",)]


def test_every_document_can_be_removed(run, tmp_path):
    (tmp_path / "gone.csv").write_text("id\n" + "".join(f"{key}\n" for (key,) in rows(FORMAT_1 / "vectors", "id")))
    (tmp_path / "batch.csv").write_text("id,text,year\n")
    output, _ = run(tmp_path / "batch.csv", extend=FORMAT_1, remove=tmp_path / "gone.csv")
    assert rows(output / "vectors", "id") == pairs_in(output) == rows(output / "clusters") == []


def test_format_1_is_a_model_in_the_job_and_in_python(run, spark):
    expected = vectors_in(FORMAT_1 / "vectors")
    assert vectors_in(run(SAMPLE, model=FORMAT_1, top_k=0)[0] / "vectors") == expected
    assert vectors_in(TfidfModel.load(FORMAT_1, spark).transform(spark.read.json(str(SAMPLE)))) == expected


def test_format_1_opens_whole_and_takes_an_empty_batch(run, tmp_path):
    (tmp_path / "empty").mkdir()
    output, manifest = run(tmp_path / "empty", extend=FORMAT_1)
    assert set(manifest.tables) == {"vocabulary", "pruned", "vectors", "pairs", "clusters", "keywords"}
    for table in manifest.tables:
        assert rows(output / table) == rows(FORMAT_1 / table)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("text,year\noak,2024\n", {}, "no column 'id'"),
        ("id,text,year\na,oak,007\n", {}, "'year' is bigint in the earlier run"),
        ("id,text,year\na,oak,2024\n", {"top_k": 7}, "--top-k 7 contradicts"),
    ],
)
def test_a_batch_that_does_not_fit_is_refused(run, tmp_path, content, options, message):
    (tmp_path / "batch.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        run(tmp_path / "batch.csv", extend=FORMAT_1, **options)
