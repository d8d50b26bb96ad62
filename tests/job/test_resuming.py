"""A search that was cut off goes on from its saved parts, if the vectors and the settings are the same."""

import logging
from itertools import count

import pytest

from tests import brute
from tests.support import made_up_texts, pairs_in, vectors_in, write_parquet
from tfidf_spark.output.saved_work import SavedWork
from tfidf_spark.search import plan, tasks


@pytest.fixture
def cut_off(run, tmp_path, monkeypatch, caplog):
    """Fail a search of four parts when three are saved."""
    monkeypatch.setattr(tasks, "WORTH_SAVING_SECONDS", 1e-12)
    monkeypatch.setattr(plan, "grid_for", lambda *_, **__: (4, 1))
    save, tries = SavedWork.save, count()
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="cut off"):  # noqa: PT012

        def failing(self, name, frame):
            if next(tries) == 3:
                raise RuntimeError("cut off")
            save(self, name, frame)

        patch.setattr(SavedWork, "save", failing)
        patch.setattr("tfidf_spark.search.saving.in_threads", lambda _, steps, __: [step() for step in steps])
        run(write_parquet(tmp_path / "in.parquet", made_up_texts(80)), tmp_path / "out", top_k=2)
    with caplog.at_level(logging.INFO, "tfidf_spark"):
        caplog.clear()
        yield lambda: sum(line.startswith("saved part") for line in caplog.messages)


@pytest.mark.parametrize(
    ("change", "searched_again"),
    [(None, 1), ("text", 4), pytest.param("top_k", 4, marks=pytest.mark.slow)],
)
def test_saved_parts_are_reused_only_by_the_same_search(run, tmp_path, cut_off, change, searched_again):
    if change == "text":
        texts = made_up_texts(80)
        write_parquet(tmp_path / "in.parquet", [texts[1], texts[0], *texts[2:]])
    top_k = 3 if change == "top_k" else 2
    output, _ = run(tmp_path / "in.parquet", tmp_path / "out", top_k=top_k)
    assert cut_off() == searched_again
    assert pairs_in(output) == brute.pairs(vectors_in(output / "vectors"), top_k)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.parquet", "out"]
