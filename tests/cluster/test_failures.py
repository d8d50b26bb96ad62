"""The packed environment on a real cluster, with executors and the driver killed."""

import json
import time
from contextlib import suppress

import psutil
import pytest

from tests import brute
from tests.cluster.conftest import kill_tree
from tests.support import made_up_texts, rows, snapshot, vectors_in, write_parquet

pytestmark = pytest.mark.cluster
OPTIONS = ("--top-k", 3, "--task-memory", "64m")
STAGES = ("counting terms", "aggregating df", "joining idf", "searching for")


@pytest.fixture(scope="module")
def undisturbed(cluster, tmp_path_factory):
    folder, texts = tmp_path_factory.mktemp("job"), made_up_texts(40_000, words=3000)
    for part in range(4):
        write_parquet(folder / f"in/part={part}/a.parquet", texts[part::4], range(part, 40_000, 4))
    cluster.run(folder / "in", folder / "out", *OPTIONS)
    return folder


def test_the_packed_environment_gives_brute_forces_pairs(undisturbed):
    vectors, pairs = vectors_in(undisturbed / "out/vectors"), rows(undisturbed / "out/pairs")
    for key in (5, 20_001, 39_998):
        others = {other: vector for other, vector in vectors.items() if other != key}
        assert [pair for pair in pairs if pair[0] == key] == brute.pairs({key: vectors[key]}, 3, others=others)
    assert len(pairs) > 100_000


def kill_an_executor_at_work(cluster):
    """Wait for one whose Python is computing, so that a task is lost as well as the executor's files."""
    for _ in range(60_000):
        for executor in cluster.executors():
            with suppress(psutil.Error):
                if any(
                    each.status() == psutil.STATUS_RUNNING and "python" in each.name()
                    for each in executor.children(recursive=True)
                ):
                    return kill_tree(executor)
        time.sleep(0.001)
    pytest.fail("no executor was seen at work")


def test_an_executor_killed_in_each_stage_changes_no_row(cluster, undisturbed, tmp_path):
    job, log = cluster.submit(undisturbed / "in", tmp_path / "out", *OPTIONS, "--verbose"), []
    for line in job.stdout:
        log.append(line)
        if line[20:].startswith(STAGES):
            kill_an_executor_at_work(cluster)
    assert job.wait() == 0, "".join(log[-50:])
    stage_of_loss, stage = [], None
    for line in log:
        stage = next((name for name in STAGES if line[20:].startswith(name)), stage)
        stage_of_loss += [stage] * ("Lost executor" in line)
    assert set(stage_of_loss) == set(STAGES)
    for table in ("vocabulary", "vectors", "pairs"):
        assert rows(tmp_path / "out" / table) == rows(undisturbed / "out" / table)


def test_a_driver_killed_while_overwriting_leaves_the_old_output_whole(cluster, undisturbed):
    before, call = (
        snapshot(undisturbed / "out"),
        (undisturbed / "in", undisturbed / "out", "--top-k", 1, "--overwrite"),
    )
    job = cluster.submit(*call)
    next(line for line in job.stdout if "searching for" in line)
    kill_tree(job)
    job.communicate()
    assert snapshot(undisturbed / "out") == before
    assert len(list(undisturbed.iterdir())) == 3

    cluster.run(*call)
    assert json.loads((undisturbed / "out/_manifest.json").read_text())["settings"]["top_k"] == 1
    assert sorted(path.name for path in undisturbed.iterdir()) == ["in", "out"]
