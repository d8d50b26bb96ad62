"""The swap, cut off at every step, on a disk and on a store where a rename is a copy."""

import json
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from tests.support import snapshot
from tfidf_spark import InputError
from tfidf_spark.output import locking, publishing
from tfidf_spark.output.publishing import Staging
from tfidf_spark.storage import LocalStorage, locate


class Killed(BaseException):
    pass


class Mortal(LocalStorage):
    """Makes only so many changes. After that it makes none, as if its process were gone."""

    def __init__(self, copies):
        self.changes, self.renames_by_copying, self.copied = 10**9, copies, []

    def _spend(self):
        self.changes -= 1
        if self.changes < 0:
            raise Killed

    def write(self, path, content=b""):
        self._spend()
        super().write(path, content)

    def delete(self, path):
        if self.renames_by_copying and Path(path).is_dir():
            for file in list(self.files(path))[::-1]:
                self.delete(file.path)
        self._spend()
        super().delete(path)

    def move(self, source, target):
        if not self.renames_by_copying:
            self._spend()
            return super().move(source, target)
        for file in list(self.files(source))[::-1] if Path(source).is_dir() else [self.status(source)]:
            self.copied.append(file.name)
            self.write(target + file.path.removeprefix(source), self.read(file.path))
            self.delete(file.path)
        return self.delete(source)


def files_of(name):
    manifest = json.dumps({"written_by": "tfidf-spark", "name": name}).encode()
    return {"_manifest.json": manifest, f"pairs/part-{name}": b"p", f"vectors/part-{name}": b"v"}


def whole(name):
    return files_of(name) | {"_SUCCESS": b""}


def fill(staging, name):
    staging.begin_writing()
    for path, content in files_of(name).items():
        staging.storage.write(f"{staging.output}/{path}", content)


def publish(target, name, overwrite=False, command="", storage=None):
    with Staging(storage or LocalStorage(), str(target), overwrite, command) as staging:
        fill(staging, name)
        staging.publish()


def started_by(process, target, monkeypatch, storage=None, overwrite=True):
    """A run of `the command`, as if another process had started it."""
    with monkeypatch.context() as patch:
        patch.setattr(locking, "_this_process", lambda: process)
        return Staging(storage or LocalStorage(), str(target), overwrite, "the command").__enter__()


def gone():
    return {"host": locking._host(), "pid": 2**22 + 5, "started": 0}  # No process has that id.


def die_after(changes, target, copies, monkeypatch, overwrite=True, with_writing=False):
    """Whether a run that publishes `new` was cut off."""
    staging = started_by(gone(), target, monkeypatch, storage := Mortal(copies), overwrite)
    try:
        if not with_writing:
            fill(staging, "new")
        storage.changes = changes
        if with_writing:
            fill(staging, "new")
        staging.publish()
        staging.__exit__()
    except Killed:
        with suppress(Killed):
            staging.__exit__()
        return True
    return False


@pytest.mark.parametrize("copies", [False, True])
def test_a_run_cut_off_at_any_step_loses_nothing(tmp_path, monkeypatch, copies):
    outcomes = []
    for changes in count():
        target = tmp_path / str(changes) / "out"
        publish(target, "old")
        if not die_after(changes, target, copies, monkeypatch):
            break
        if (target / "_SUCCESS").exists():
            assert snapshot(target) in (whole("old"), whole("new"))
        with Staging(LocalStorage(), str(target), overwrite=True):  # Recovers, then fails before it publishes.
            pass
        outcomes.append([whole("old"), whole("new")].index(snapshot(target)))
        assert list(target.parent.iterdir()) == [target]
    assert outcomes == [0, 0, 0] + [1] * (len(outcomes) - 3)
    assert len(outcomes) > 8


def test_a_first_run_cut_off_in_the_swap_can_be_repeated_but_not_replaced_by_another(tmp_path, monkeypatch):
    for name in ("same", "other"):
        assert die_after(5, tmp_path / name, False, monkeypatch, overwrite=False)
    publish(tmp_path / "same", "again", command="the command")
    with pytest.raises(InputError, match="--overwrite"):
        publish(tmp_path / "other", "again", command="another command")
    assert (snapshot(tmp_path / "same"), snapshot(tmp_path / "other")) == (whole("again"), whole("new"))


def test_an_output_put_back_by_hand_is_not_mixed_with_a_dead_runs(tmp_path, monkeypatch):
    publish(tmp_path / "backup", "old")
    for changes in range(2, 13):
        publish(target := tmp_path / str(changes), "old")
        die_after(changes, target, False, monkeypatch)
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(tmp_path / "backup", target)
        with Staging(LocalStorage(), str(target), overwrite=True):
            assert snapshot(target) in (whole("old"), whole("new"))


@pytest.mark.parametrize("copies", [False, True])
def test_an_output_cut_down_by_hand_after_a_crash_is_not_marked_as_whole(tmp_path, monkeypatch, copies):
    for changes in count():
        publish(target := tmp_path / str(changes), "old")
        if not die_after(changes, target, copies, monkeypatch):
            break
        if not (target / "_SUCCESS").exists():
            shutil.rmtree(target / "vectors", ignore_errors=True)
            with suppress(InputError), Staging(LocalStorage(), str(target), overwrite=True):
                pass
            assert not (target / "_SUCCESS").exists() or snapshot(target) == whole("new")


def test_runs_at_once_never_mix_and_with_overwrite_the_last_swap_wins(tmp_path):
    target = tmp_path / "out"
    with Staging(LocalStorage(), str(target), True) as slow:
        fill(slow, "slow")
        racing = [threading.Thread(target=publish, args=(target, str(number), True)) for number in range(4)]
        for thread in racing:
            thread.start()
        for thread in racing:
            thread.join()
        assert snapshot(target) in [whole(str(number)) for number in range(4)]
        slow.publish()
    assert snapshot(target) == whole("slow")
    assert list(tmp_path.iterdir()) == [target]


def test_a_run_that_was_taken_for_dead_does_not_publish(tmp_path):
    with Staging(LocalStorage(), str(tmp_path / "out"), False) as staging:
        fill(staging, "partial")
        (Path(staging.output).parent / "OWNER").unlink()
        with pytest.raises(RuntimeError, match="for dead"):
            staging.publish()
    assert snapshot(tmp_path) == {}


@pytest.mark.parametrize("path", ["notes.txt", "pairs/notes.txt", "pairs/mine/part-1"])
def test_other_files_are_never_replaced(tmp_path, path):
    publish(tmp_path / "out", "old")
    for target in ("out", "plain"):
        LocalStorage().write(f"{tmp_path}/{target}/{path}", b"mine")
        before = snapshot(tmp_path)
        with pytest.raises(InputError, match="hoose another OUTPUT"):
            publish(tmp_path / target, "new", overwrite=True)
        assert snapshot(tmp_path) == before


def test_an_object_store_copies_nothing_for_a_first_output_and_only_the_new_one_later(tmp_path):
    publish(tmp_path / "out", "old", storage=(store := Mortal(copies=True)))
    assert (store.copied, snapshot(tmp_path / "out")) == ([], whole("old"))
    publish(tmp_path / "out", "new", overwrite=True, storage=store)
    assert (sorted(store.copied), snapshot(tmp_path / "out")) == (["_manifest.json", *["part-new"] * 2], whole("new"))


def test_a_run_cut_off_while_it_writes_in_place_is_undone_or_finished(tmp_path, monkeypatch):
    outcomes = []
    for changes in count():
        target = tmp_path / str(changes) / "out"
        if not die_after(changes, target, True, monkeypatch, with_writing=True):
            break
        assert not (target / "_SUCCESS").exists() or snapshot(target) == whole("new")
        with Staging(Mortal(copies=True), str(target), overwrite=True):
            outcomes.append([{}, whole("new")].index(snapshot(target)))
    assert outcomes == sorted(outcomes)
    assert min(outcomes.count(0), outcomes.count(1)) > 5


def test_a_run_that_fails_while_it_writes_in_place_leaves_nothing(tmp_path):
    with suppress(RuntimeError), Staging(Mortal(copies=True), str(tmp_path / "out"), False) as staging:
        fill(staging, "new")
        staging.storage.write(f"{staging.output}/pairs/_temporary/0/attempt/part-1")
        assert (tmp_path / "out/pairs/part-new").exists()
        raise RuntimeError
    assert list(tmp_path.iterdir()) == []


def test_an_earlier_output_outlives_a_dead_runs_swap_whose_files_are_gone(tmp_path, monkeypatch):
    publish(target := tmp_path / "out", "old")
    assert die_after(3, target, True, monkeypatch)
    assert list(tmp_path.rglob("SWAP"))
    next(tmp_path.rglob("part-new")).unlink()
    with Staging(LocalStorage(), str(target), overwrite=True):
        assert snapshot(target) == whole("old")


@pytest.mark.parametrize("kind", ["object store", pytest.param("hadoop", marks=pytest.mark.slow)])
def test_of_first_runs_at_once_one_publishes_and_the_others_are_refused(tmp_path, on_lake, request, kind):
    storage, folder = Mortal(copies=True), str(tmp_path)
    if kind == "hadoop":
        storage, folder = locate(on_lake(tmp_path), request.getfixturevalue("spark"))
    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(publish, f"{folder}/out", str(number), storage=storage) for number in range(4)]
    (winner,) = (number for number, run in enumerate(runs) if not run.exception())
    assert sum("Add --overwrite" in str(run.exception()) for run in runs) == 3
    found = {name: content for name, content in snapshot(tmp_path / "out").items() if not name.endswith(".crc")}
    assert found == whole(str(winner))


def save(staging):
    (Path(staging.saved_work) / "part").write_bytes(b"work")


def inherited(target, command="the command"):
    with Staging(LocalStorage(), str(target), True, command) as staging:
        return snapshot(Path(staging.saved_work))


@pytest.mark.parametrize(
    ("error", "has_saved", "is_kept"),
    [
        (OSError(), True, True),
        (KeyboardInterrupt(), True, True),
        (OSError(), False, False),
        (InputError(""), True, False),
    ],
)
def test_what_a_failed_run_leaves_to_the_next_try(tmp_path, error, has_saved, is_kept):
    with suppress(type(error)), Staging(LocalStorage(), str(tmp_path / "out"), False, "the command") as staging:
        if has_saved:
            save(staging)
        raise error
    assert bool(list(tmp_path.iterdir())) == is_kept
    assert inherited(tmp_path / "out") == ({"part": b"work"} if is_kept else {})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("command", "found"), [("the command", {"part": b"work"}), ("another", {}), ("", {})])
def test_only_the_same_command_inherits_a_killed_runs_work(tmp_path, monkeypatch, command, found):
    publish(tmp_path / "out", "old")
    (tmp_path / "out").chmod(0o750)
    save(killed := started_by(gone(), tmp_path / "out", monkeypatch))
    assert Path(killed.saved_work).stat().st_mode & 0o777 == 0o750
    assert inherited(tmp_path / "out", command) == found
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


@pytest.mark.parametrize("is_killed", [False, True])
def test_work_saved_on_another_host_is_inherited_only_once_its_heartbeat_has_stopped(tmp_path, monkeypatch, is_killed):
    monkeypatch.setattr(locking, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(locking, "SILENCE_SECONDS", 0.5 if is_killed else 60)
    save(first := started_by({"host": "elsewhere"}, tmp_path / "out", monkeypatch))
    if is_killed:
        first._run._has_ended.set()
    assert inherited(tmp_path / "out") == ({"part": b"work"} if is_killed else {})
    assert Path(first.saved_work, "part").exists() != is_killed
    first.__exit__()


def test_a_run_cleans_up_for_its_dated_siblings(tmp_path, monkeypatch):
    for day, age in (("stale", publishing.SAVED_WORK_SECONDS + 60), ("recent", 3600)):
        save(killed := started_by(gone(), tmp_path / day, monkeypatch))
        fill(killed, day)
        os.utime(f"{killed.saved_work}/part", (time.time() - age,) * 2)
    publish(tmp_path / "half", "old")
    assert die_after(12, tmp_path / "half", True, monkeypatch)
    assert not (tmp_path / "half/_SUCCESS").exists()
    with Staging(LocalStorage(), str(tmp_path / "live"), False, "the command") as live:
        save(live)
        os.utime(f"{live.saved_work}/part", (0, 0))
        fill(live, "live")
        publish(tmp_path / "today", "today")
        assert Path(live.saved_work, "part").exists()
        live.publish()
    assert sorted(path.name for path in tmp_path.iterdir()) == [".recent.tfidf-spark", "half", "live", "today"]
    assert list(snapshot(tmp_path / ".recent.tfidf-spark").values()) == [b"work"]
    assert (snapshot(tmp_path / "half"), snapshot(tmp_path / "live")) == (whole("new"), whole("live"))
