"""The swap, cut off at every step, on a disk and on a store where a rename is a copy."""

import json
import shutil
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from tests.support import snapshot
from tfidf_spark import InputError
from tfidf_spark.output import publishing
from tfidf_spark.output.publishing import Staging
from tfidf_spark.storage import LocalStorage


class Killed(BaseException):
    pass


class Mortal(LocalStorage):
    """Makes only so many changes. After that it makes none, as if its process were gone."""

    def __init__(self, copies):
        self.changes, self.copies = 10**9, copies

    def _spend(self):
        self.changes -= 1
        if self.changes < 0:
            raise Killed

    def write(self, path, content=b""):
        self._spend()
        super().write(path, content)

    def delete(self, path):
        self._spend()
        super().delete(path)

    def move(self, source, target):
        if not self.copies:
            self._spend()
            return super().move(source, target)
        for file in list(self.files(source))[::-1] if Path(source).is_dir() else [self.status(source)]:
            self.write(target + file.path.removeprefix(source), self.read(file.path))
            self.delete(file.path)
        return self.delete(source)


def files_of(name):
    manifest = json.dumps({"written_by": "tfidf-spark", "name": name}).encode()
    return {"_manifest.json": manifest, f"pairs/part-{name}": b"p", f"vectors/part-{name}": b"v"}


def whole(name):
    return files_of(name) | {"_SUCCESS": b""}


def fill(staging, name):
    for path, content in files_of(name).items():
        LocalStorage().write(f"{staging.output}/{path}", content)


def publish(target, name, overwrite=False, command=""):
    with Staging(LocalStorage(), str(target), overwrite, command) as staging:
        fill(staging, name)
        staging.publish()


def die_after(changes, target, copies, monkeypatch, overwrite=True):
    """Whether a run that publishes `new` was cut off."""
    storage = Mortal(copies)
    with monkeypatch.context() as patch:
        patch.setattr(publishing.os, "getpid", lambda: 2**22 + 5)  # No process has that id.
        patch.setattr(publishing.psutil, "Process", lambda: type("Gone", (), {"create_time": lambda _: 0})())
        staging = Staging(storage, str(target), overwrite, "the command").__enter__()
    fill(staging, "new")
    storage.changes = changes
    try:
        try:
            staging.publish()
        finally:
            staging.__exit__()
    except Killed:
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
        shutil.rmtree(Path(staging.output).parent)
        fill(staging, "partial")
        with pytest.raises(RuntimeError, match="for dead"):
            staging.publish()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("path", ["notes.txt", "pairs/notes.txt", "pairs/mine/part-1"])
def test_other_files_are_never_replaced(tmp_path, path):
    publish(tmp_path / "out", "old")
    for target in ("out", "plain"):
        LocalStorage().write(f"{tmp_path}/{target}/{path}", b"mine")
        before = snapshot(tmp_path)
        with pytest.raises(InputError, match="hoose another OUTPUT"):
            publish(tmp_path / target, "new", overwrite=True)
        assert snapshot(tmp_path) == before
