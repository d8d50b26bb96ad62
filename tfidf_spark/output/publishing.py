"""Build an output apart from any earlier one, and mark it as finished only when it is whole.

Beside OUTPUT, `.NAME.tfidf-spark/` has a folder for each run (see `locking` and `swapping`), and `saved-KEY/` for
the work that one try of a command leaves to the next. That folder never moves, as a move may be a copy: the run that
owns it has an empty file of the same name in its own folder.
"""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress

from tfidf_spark.errors import InputError, printable
from tfidf_spark.output.locking import Run, logger
from tfidf_spark.output.manifest import MANIFEST, is_output
from tfidf_spark.output.swapping import Swap, require_only_own_files
from tfidf_spark.storage import LocalStorage, Storage, without_secrets

SAVED_WORK_SECONDS = 3 * 24 * 3600
"""Saved work that is this old is removed by a run on any OUTPUT in the same folder."""

_SUFFIX, _SAVED = ".tfidf-spark", "saved-"


class Staging:
    """One run's folders. As a context, it checks the target first and cleans up last.

    `output` is the folder to fill; `begin_writing` may change it.

    `saved_work` is a folder that this run alone uses, and that is no more open than OUTPUT. If the run is killed, or
    fails with anything but an InputError, the next run of the same `command` on this OUTPUT finds it as it was left,
    so a file in it may be incomplete. A run with no command, or beside a live run of its command, leaves nothing.
    """

    def __init__(self, storage: Storage, target: str, overwrite: bool, command: str = "") -> None:
        self.storage, self.target = storage, (target := storage.real(target))
        self._overwrite, self._command = overwrite, command
        self._parent, _, name = target.rpartition("/")
        if not name or self._parent.endswith(":/") or (isinstance(storage, LocalStorage) and os.path.ismount(target)):
            raise InputError(f"OUTPUT {without_secrets(target)} is a file system's root. Name a folder inside it.")
        self._runs = f"{self._parent}/.{name}{_SUFFIX}"
        self._run = Run(storage, self._runs)
        self._swap = Swap(storage, self._run.folder, target)
        self.output, self.saved_work = f"{self._run.folder}/output", f"{self._run.folder}/saved"
        self._own_manifest: bytes | None = None  # This is set if OUTPUT is from an earlier try of this command.
        self._held = ExitStack()  # A run that writes in place keeps the lock here.
        self._is_published = False

    def __enter__(self) -> "Staging":
        try:
            self._run.start()
        except OSError as error:
            shown, cause = without_secrets(self.target), error.strerror or error
            raise InputError(f"Cannot write beside {shown}: {cause}. Choose another OUTPUT.") from None
        try:
            saved = _SAVED + hashlib.sha256(self._command.encode()).hexdigest()[:32]
            for run in self._owners_of(saved):
                if any(self.storage.files(f"{self._runs}/{saved}")):
                    self._run.await_sign_of(run)
            with self._lock() as recovered:
                if self._command in filter(None, recovered):  # A command that was cut off may be run again.
                    self._own_manifest = self._present_manifest()
                self._require_replaceable()
                self._take_saved_work(saved)
                self._copy_permissions()
        except BaseException as error:
            self.__exit__(None, error)
            raise
        return self

    def __exit__(self, _: object = None, error: BaseException | None = None, *__: object) -> None:
        # The run's own error says more than one of the clean-up, and the next run removes what is left.
        is_settled = False
        with suppress(OSError, InputError), self._held:
            if not self._run.was_taken_for_dead:
                if error is None or isinstance(error, InputError) or not any(self.storage.files(self.saved_work)):
                    self.storage.delete(self.saved_work)
                self._swap.undo()
            is_settled = not self._swap.is_unfinished
        with suppress(OSError):
            self._run.end(keep_folder=not is_settled)
            if self._is_published:
                self._tidy_siblings()

    def begin_writing(self) -> None:
        """Call this before each table is written.

        Where a rename is a copy and there is no earlier output to keep, `output` becomes OUTPUT itself. The run then
        holds the lock until it ends, so that no other can add its files.
        """
        self._require_alive()
        if not self.storage.renames_by_copying or self.output == self.target or any(self.storage.files(self.output)):
            return
        with ExitStack() as stack:
            stack.enter_context(self._lock())
            self._require_replaceable()
            if self._is_vacant():
                self.output, self._held = self.target, stack.pop_all()
                self._swap.begin_in_place()

    def publish(self) -> None:
        """Swap `output` in. If another run has published since this one began, that too needs `--overwrite`."""
        with nullcontext() if self.output == self.target else self._lock():
            self._require_alive()
            if self.output != self.target:
                self._require_replaceable()
                self._copy_permissions()  # They may have changed since the start.
            self._swap.commit(self.output, self._command)
            if not self._swap.finish():
                raise RuntimeError("Files of the new output went missing during the swap. Run the job again.")
        self._is_published = True

    @contextmanager
    def _lock(self, wait: bool = True) -> Iterator[list[str]]:
        """Hold OUTPUT, after finishing the swaps of dead runs, whose commands it gives."""
        with self._run.lock(wait) as dead:
            self._require_alive()
            commands = []
            for run in dead:
                commands.append(Swap(self.storage, run, self.target).recover())
                self._run.remove(run)
            yield commands

    def _owners_of(self, saved: str) -> list[str]:
        return [run for run in self._run.others() if self.storage.status(f"{run}/{saved}")]

    def _unowned_saved_work(self) -> list[str]:
        """Call this with the lock, when only live runs are left."""
        found = self.storage.children(self._runs)
        return [each.path for each in found if each.name.startswith(_SAVED) and not self._owners_of(each.name)]

    def _take_saved_work(self, saved: str) -> None:
        if self._command and not self._owners_of(saved):
            self.storage.write(f"{self._run.folder}/{saved}")
            self.saved_work = f"{self._runs}/{saved}"
        for folder in self._unowned_saved_work():
            if folder != self.saved_work:
                self.storage.delete(folder)
        if self.storage.status(self.target):
            self.storage.make_folder_like(self.saved_work, self.target)
        else:
            self.storage.make_folder(self.saved_work)

    def _tidy_siblings(self) -> None:
        """Clean up for the other outputs in this folder, because a dated OUTPUT is never run again."""
        for runs in self.storage.children(self._parent or "/"):
            if runs.name.startswith(".") and runs.name.endswith(_SUFFIX) and runs.path != self._runs:
                try:
                    sibling = Staging(self.storage, f"{self._parent}/{runs.name[1 : -len(_SUFFIX)]}", False)
                    if sibling._runs == self.storage.real(runs.path):  # A link might lead anywhere.
                        sibling._tidy()
                except Exception as error:  # It may be busy, damaged or another user's, and this run is done.
                    logger.info(printable(without_secrets(f"left {runs.path} as it is: {error!r}")))

    def _tidy(self) -> None:
        self._run.start()
        try:
            with self._lock(wait=False):
                for folder in self._unowned_saved_work():
                    if all(time.time() - file.modified > SAVED_WORK_SECONDS for file in self.storage.files(folder)):
                        self.storage.delete(folder)
        finally:
            self._run.end(keep_folder=False)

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

    def _is_vacant(self) -> bool:
        found = self.storage.status(self.target)
        return not found or (found.is_folder and not self.storage.children(self.target))

    def _require_alive(self) -> None:
        if self._run.was_taken_for_dead:
            raise RuntimeError("Another run took this one for dead and removed its work. Run it again.")

    def _require_replaceable(self) -> None:
        shown = without_secrets(self.target)
        if self._is_vacant():
            return
        if not (manifest := self._present_manifest()):
            raise InputError(f"OUTPUT {shown} exists and is not an output of this job. Choose another OUTPUT.")
        if not self._overwrite and manifest != self._own_manifest:
            raise InputError(f"OUTPUT {shown} holds an earlier output. Add --overwrite, or choose another OUTPUT.")
        require_only_own_files(self.storage, self.target)
