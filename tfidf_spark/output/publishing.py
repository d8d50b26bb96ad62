"""Build an output beside its target, and swap it in only when it is whole.

Each run works in a folder of its own, `.NAME.tfidf-spark/RUN/`, beside OUTPUT:

    OWNER       which process this is; touched as long as it lives
    CLAIM       this run wants the lock on OUTPUT
    FILES       what `output/` holds
    SWAP        `output/` is complete, and is to replace OUTPUT
    CLEARED     the old OUTPUT is out of the way
    output/  old/

From SWAP on, the swap only goes forward, and every step can be repeated. So the next run finishes the swap of
one that died, even where a rename is a copy that can stop halfway.
"""

import json
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tfidf_spark.errors import InputError, listed
from tfidf_spark.output.manifest import MANIFEST, REPORT, SUCCESS, TABLES, is_output
from tfidf_spark.storage import Entry, LocalStorage, Storage, without_secrets

HEARTBEAT_SECONDS = 30
SILENCE_SECONDS = 900
"""A run on another host that has been silent for this long is dead."""


class Staging:
    """One run's folder. As a context, it checks the target first and cleans up last."""

    def __init__(self, storage: Storage, target: str, overwrite: bool, command: str = "") -> None:
        self.storage, self.target = storage, (target := storage.real(target))
        self._overwrite, self._command = overwrite, command
        parent, _, name = target.rpartition("/")
        if not name or parent.endswith(":/") or (isinstance(storage, LocalStorage) and os.path.ismount(target)):
            raise InputError(f"OUTPUT {without_secrets(target)} is a file system's root. Name a folder inside it.")
        self._runs = f"{parent}/.{name}.tfidf-spark"
        self._folder = f"{self._runs}/{uuid.uuid4().hex}"
        self.output = f"{self._folder}/output"
        self._own_manifest: bytes | None = None  # This is set if OUTPUT is from an earlier try of this command.
        self._has_ended = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> "Staging":
        owner = {"host": _host(), "pid": os.getpid(), "started": psutil.Process().create_time()}
        try:
            self.storage.write(f"{self._folder}/OWNER", json.dumps(owner).encode())
        except OSError as error:
            raise InputError(f"Cannot write beside {self.target}: {error.strerror}. Choose another OUTPUT.") from None
        self._heart.start()
        try:
            with self._lock() as recovered:
                if self._command in filter(None, recovered):  # A command that was cut off may be run again.
                    self._own_manifest = self._present_manifest()
                self._require_replaceable()
                self._copy_permissions()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._has_ended.set()
        self._heart.join()
        if self.storage.status(f"{self._folder}/SWAP"):
            self.storage.delete(f"{self._folder}/OWNER")  # Leave the swap to the next run.
        else:
            self._remove(self._folder)
            self.storage.delete_if_empty(self._runs)

    def publish(self) -> None:
        """Swap `output` in. If another run has published since this one began, that too needs `--overwrite`."""
        with self._lock():
            if not self.storage.status(f"{self._folder}/OWNER"):
                raise RuntimeError("Another run took this one for dead and removed its work. Run it again.")
            self._require_replaceable()
            self._copy_permissions()  # They may have changed since the start.
            self.storage.write(f"{self._folder}/FILES", json.dumps(self._files_in(self.output)).encode())
            self.storage.write(f"{self._folder}/SWAP", self._command.encode())
            self._swap(self._folder)

    def _swap(self, run: str) -> None:
        storage, staged = self.storage, f"{run}/output"
        is_staged = any(storage.files(staged))
        # A finished output may have been put back by hand since a run died here. It must not be mixed with.
        if not storage.status(f"{run}/CLEARED") or (is_staged and storage.status(f"{self.target}/{SUCCESS}")):
            self._require_only_own_files()
            storage.delete(f"{run}/CLEARED")
            storage.delete(f"{self.target}/{SUCCESS}")
            if storage.status(self.target):
                storage.move(self.target, f"{run}/old/{uuid.uuid4().hex}")
            storage.write(f"{run}/CLEARED")
        if is_staged and not storage.status(self.target):
            storage.move(staged, self.target)
        for file in list(storage.files(staged)):  # What is left of a copy that stopped halfway.
            place = self.target + file.path.removeprefix(staged)
            storage.delete(place)
            storage.move(file.path, place)
        # Part of it may have been deleted by hand since a run died here.
        if set(json.loads(storage.read(f"{run}/FILES"))) <= set(self._files_in(self.target)):
            storage.write(f"{self.target}/{SUCCESS}")
        elif run == self._folder:
            raise RuntimeError("Files of the new output went missing during the swap. Run the job again.")
        storage.delete(f"{run}/SWAP")

    def _files_in(self, folder: str) -> list[str]:
        return [file.path.removeprefix(folder + "/") for file in self.storage.files(folder)]

    def _copy_permissions(self) -> None:
        """Make the staged folder, and those of its tables, no more open than the ones that they will replace."""
        if not self.storage.status(self.target):
            self.storage.make_folder(self.output)
            return
        self.storage.make_folder_like(self.output, self.target)
        for table in self.storage.children(self.output):
            if table.is_folder and self.storage.status(earlier := f"{self.target}/{table.name}"):
                self.storage.make_folder_like(table.path, earlier)

    def _present_manifest(self) -> bytes | None:
        return self.storage.read(f"{self.target}/{MANIFEST}") if is_output(self.storage, self.target) else None

    def _require_replaceable(self) -> None:
        shown, found = without_secrets(self.target), self.storage.status(self.target)
        if not found or (found.is_folder and not self.storage.children(self.target)):
            return
        if not (manifest := self._present_manifest()):
            raise InputError(f"OUTPUT {shown} exists and is not an output of this job. Choose another OUTPUT.")
        if not self._overwrite and manifest != self._own_manifest:
            raise InputError(f"OUTPUT {shown} holds an earlier output. Add --overwrite, or choose another OUTPUT.")
        self._require_only_own_files()

    def _require_only_own_files(self) -> None:
        if foreign := [path for path in self._files_in(self.target) if not _is_own(path)]:
            raise InputError(
                f"OUTPUT {without_secrets(self.target)} also holds files that this job did not write: "
                f"{listed(foreign, 5)}. Move them, or choose another OUTPUT."
            )

    @contextmanager
    def _lock(self) -> Iterator[list[str]]:
        """Hold OUTPUT, after finishing the swaps of dead runs, whose commands it gives.

        A run claims first and looks second, so of two that claim at once at least one sees the other. That
        needs no atomic create, which object stores lack.
        """
        claim = f"{self._folder}/CLAIM"
        try:
            while True:
                self.storage.write(claim)
                others = [run.path for run in self.storage.children(self._runs) if run.path != self._folder]
                dead = [run for run in others if not self._is_alive(run)]
                if not any(self.storage.status(f"{run}/CLAIM") for run in others if run not in dead):
                    break
                self.storage.delete(claim)
                time.sleep(random.uniform(0.05, 0.5))
            yield [self._recover(run) for run in dead]
        finally:
            self.storage.delete(claim)

    def _recover(self, run: str) -> str:
        command = ""
        if self.storage.status(f"{run}/SWAP"):
            command = self.storage.read(f"{run}/SWAP").decode()
            self._swap(run)
        self._remove(run)
        return command

    def _remove(self, run: str) -> None:
        self.storage.delete(f"{run}/OWNER")  # First, so that a run that is alive after all cannot publish.
        with suppress(OSError):  # Its tasks may still be writing; then a later run removes the rest.
            self.storage.delete(run)

    def _is_alive(self, run: str) -> bool:
        if not (beat := self._owner_file(run)):
            return False
        with suppress(ValueError, FileNotFoundError):
            owner = json.loads(self.storage.read(beat.path))
            if owner["host"] == _host():
                return _is_running(owner["pid"], owner["started"])
        return time.time() - beat.modified < SILENCE_SECONDS

    def _owner_file(self, run: str) -> Entry | None:
        """A run that has only just made its folder gets a moment to write the file."""
        if not self.storage.children(run):
            time.sleep(0.5)
        return self.storage.status(f"{run}/OWNER")

    def _beat(self) -> None:
        while not self._has_ended.wait(HEARTBEAT_SECONDS):
            with suppress(Exception):  # A missed beat is harmless, and `publish` notices a lost file.
                self.storage.touch(f"{self._folder}/OWNER")


def _host() -> str:
    """Containers may share a host name, but then their process ids are not comparable."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.readlink() if namespace.exists() else ''}"


def _is_running(pid: int, started: float) -> bool:
    try:
        process = psutil.Process(pid)
        return bool(abs(process.create_time() - started) < 2 and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def _is_own(path: str) -> bool:
    *folders, name = path.split("/")
    name = name.removeprefix(".").removesuffix(".crc") if name.endswith(".crc") else name
    if name in (SUCCESS, ".DS_Store"):
        return True
    if not folders:
        return name in (MANIFEST, REPORT)
    # Some committers leave their own marks, such as _committed_123; `metadata` is that of pyspark.ml.
    return (
        len(folders) == 1
        and folders[0] in (*TABLES, "metadata")
        and name.startswith(("part-", ".part-", "_committed", "_started"))
    )
