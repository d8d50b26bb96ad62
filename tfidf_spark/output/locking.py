"""The runs that work on one OUTPUT: which of them live, and which holds the lock.

Each has a folder `.NAME.tfidf-spark/RUN/` beside OUTPUT, in which two files are this module's:

    OWNER   which process this is; touched as long as it lives
    CLAIM   this run wants the lock on OUTPUT
"""

import json
import logging
import os
import random
import re
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TypeVar

import psutil

from tfidf_spark.storage import Storage

HEARTBEAT_SECONDS = 10
SILENCE_SECONDS = 300
"""A run on another host that has been silent for this long is dead. Spark gives an executor up after 120."""

_RUN = re.compile("[0-9a-f]{32}")
_TRIES = 5
_Result = TypeVar("_Result")
logger = logging.getLogger("tfidf_spark")


class Run:
    """This process's folder among those of the runs on one OUTPUT."""

    def __init__(self, storage: Storage, runs: str) -> None:
        self._storage, self._runs = storage, runs
        self.folder = f"{runs}/{uuid.uuid4().hex}"
        self._has_ended = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def start(self) -> None:
        owner = json.dumps(_this_process()).encode()
        _despite_races(lambda: self._storage.write(f"{self.folder}/OWNER", owner))
        self._heart.start()

    def end(self, keep_folder: bool) -> None:
        """A folder that is kept is that of a dead run, for the next one to deal with."""
        self._has_ended.set()
        self._heart.join()
        if keep_folder:
            self._storage.delete(f"{self.folder}/OWNER")
        else:
            self.remove(self.folder)
            self._storage.delete_if_empty(self._runs)

    def remove(self, run: str) -> None:
        self._storage.delete(f"{run}/OWNER")  # This goes first, so that a live run cannot publish after all.
        with suppress(OSError):  # Its tasks may still be writing; then a later run removes the rest.
            self._storage.delete(run)

    @property
    def was_taken_for_dead(self) -> bool:
        return not self._storage.status(f"{self.folder}/OWNER")

    def others(self) -> list[str]:
        found = self._storage.children(self._runs)
        return [run.path for run in found if _RUN.fullmatch(run.name) and run.path != self.folder]

    @contextmanager
    def lock(self, wait: bool = True) -> Iterator[list[str]]:
        """Hold OUTPUT. Gives the folders of dead runs. Without `wait`, a lock that is held is a BlockingIOError."""
        try:
            attempts = count()
            while (dead := _despite_races(self._claim)) is None:
                if not wait:
                    raise BlockingIOError(self._runs)
                if (attempt := next(attempts)) == 10:
                    logger.info("waiting for another run that is publishing to this OUTPUT")
                time.sleep(random.uniform(0.05, min(0.5 + attempt / 10, 5)))
            yield dead
        finally:
            self._storage.delete(f"{self.folder}/CLAIM")

    def _claim(self) -> list[str] | None:
        """The dead runs, if no live one has a claim.

        A run claims first and looks second, so of two that claim at once at least one sees the other. That
        needs no atomic create, which object stores lack.
        """
        self._storage.write(f"{self.folder}/CLAIM")
        others = self.others()
        dead = [run for run in others if not self._is_alive(run)]
        if not any(self._storage.status(f"{run}/CLAIM") for run in others if run not in dead):
            return dead
        self._storage.delete(f"{self.folder}/CLAIM")
        return None

    def await_sign_of(self, run: str) -> None:
        """Wait until it is sure whether a run lives: one that was killed on another host seems to for a while."""
        first = self._storage.status(f"{run}/OWNER")
        for attempt in count():
            if self._runs_here(run) is not None or self._storage.status(f"{run}/OWNER") != first:
                return
            if not self._is_alive(run):
                return
            if attempt == 0:
                logger.info("waiting to see whether an earlier try of this command is still running")
            time.sleep(HEARTBEAT_SECONDS / 5)

    def _is_alive(self, run: str) -> bool:
        if not self._storage.children(run):  # A run that has only just made its folder gets a moment.
            time.sleep(0.5)
        if not (beat := self._storage.status(f"{run}/OWNER")):
            return False
        if (is_running := self._runs_here(run)) is not None:
            return is_running
        # This run's own last beat tells the time by the file system's clock, which the hosts' may differ from.
        own = self._storage.status(f"{self.folder}/OWNER")
        return not own or own.modified - beat.modified < SILENCE_SECONDS

    def _runs_here(self, run: str) -> bool | None:
        """Whether a run's process exists, if it was started on this host."""
        with suppress(ValueError, OSError):  # The file may be in the middle of a heartbeat.
            owner = json.loads(self._storage.read(f"{run}/OWNER"))
            if owner["host"] == _host():
                return _is_running(owner["pid"], owner["started"])
        return None

    def _beat(self) -> None:
        while not self._has_ended.wait(HEARTBEAT_SECONDS):
            with suppress(Exception):  # A missed beat is harmless, and publishing notices a lost file.
                self._storage.touch(f"{self.folder}/OWNER")


def _despite_races(step: Callable[[], _Result]) -> _Result:
    """Other runs remove their folders at any moment, and each file system has its own errors for that."""
    for _ in range(_TRIES - 1):
        with suppress(OSError):
            return step()
        time.sleep(random.uniform(0.01, 0.1))
    return step()


def _this_process() -> dict[str, object]:
    return {"host": _host(), "pid": os.getpid(), "started": psutil.Process().create_time()}


def _host() -> str:
    """Machines and containers may share a host name, but then their process ids are not comparable."""
    boot, namespace = Path("/proc/sys/kernel/random/boot_id"), Path("/proc/self/ns/pid")
    on_linux = f" {boot.read_text().strip()} {namespace.readlink()}" if boot.exists() and namespace.exists() else ""
    return socket.gethostname() + on_linux


def _is_running(pid: int, started: float) -> bool:
    try:
        process = psutil.Process(pid)
        return bool(abs(process.create_time() - started) < 2 and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
