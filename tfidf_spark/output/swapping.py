"""Put a run's output in OUTPUT's place, for the holder of the lock. These files in the run's folder record how far:

    IN_PLACE    there was no OUTPUT, and this run is writing straight into it
    FILES       what the new output holds
    SWAP        the new output is complete, and is to become OUTPUT
    CLEARED     the old OUTPUT is out of the way
    output/  old/

Before SWAP, a run that fails is undone. From SWAP on, it only goes forward, and every step can be repeated. So the
next run finishes the swap of one that died, even where a rename is a copy that can stop halfway.
"""

import json
import uuid
from dataclasses import dataclass

from tfidf_spark.errors import InputError, listed
from tfidf_spark.output.manifest import MANIFEST, REPORT, SUCCESS, TABLES
from tfidf_spark.storage import Storage, without_secrets


@dataclass(frozen=True)
class Swap:
    """The way of one run's output to its target."""

    storage: Storage
    run: str
    target: str

    @property
    def is_unfinished(self) -> bool:
        return self._has("SWAP") or self._has("IN_PLACE")

    def begin_in_place(self) -> None:
        self.storage.write(f"{self.run}/IN_PLACE")
        self.storage.write(f"{self.run}/CLEARED")

    def commit(self, output: str, command: str) -> None:
        """Pass the point from which the output in this folder will be published, by this run or by the next."""
        self.storage.write(f"{self.run}/FILES", json.dumps(_files_in(self.storage, output)).encode())
        self.storage.write(f"{self.run}/SWAP", command.encode())

    def recover(self) -> str:
        """Finish or undo what a dead run has left. Gives its command if its output was published."""
        if not self._has("SWAP"):
            self.undo()
            return ""
        command = self.storage.read(f"{self.run}/SWAP").decode()
        return command if self.finish() else ""

    def undo(self) -> None:
        """Remove what was written in place, unless it is committed or a finished output has been put there since."""
        if self._has("IN_PLACE") and not self._has("SWAP"):
            if not self.storage.status(f"{self.target}/{SUCCESS}"):
                self._clear_target()
            self.storage.delete(f"{self.run}/IN_PLACE")

    def finish(self) -> bool:
        """Carry a committed swap out. It fails if files of the new output have been deleted since."""
        self.storage.delete(f"{self.run}/IN_PLACE")
        is_whole = self._move_in(set(json.loads(self.storage.read(f"{self.run}/FILES"))))
        if is_whole:
            self.storage.write(f"{self.target}/{SUCCESS}")
        self.storage.delete(f"{self.run}/SWAP")
        return is_whole

    def _move_in(self, wanted: set[str]) -> bool:
        storage, folder = self.storage, f"{self.run}/output"
        staged = set(_files_in(storage, folder))
        # A finished output may have been put back by hand since a run died here. It must not be mixed with.
        if not self._has("CLEARED") or (staged and storage.status(f"{self.target}/{SUCCESS}")):
            if not wanted <= staged:
                return False
            storage.delete(f"{self.run}/CLEARED")
            self._clear_target()
            storage.write(f"{self.run}/CLEARED")
        if staged and not storage.status(self.target):
            storage.move(folder, self.target)
        for name in _files_in(storage, folder):  # This is what is left of a copy that stopped halfway.
            storage.delete(f"{self.target}/{name}")
            storage.move(f"{folder}/{name}", f"{self.target}/{name}")
        return wanted <= set(_files_in(storage, self.target))

    def _clear_target(self) -> None:
        require_only_own_files(self.storage, self.target)
        self.storage.delete(f"{self.target}/{SUCCESS}")
        if self.storage.renames_by_copying:
            self.storage.delete(self.target)
        elif self.storage.status(self.target):
            self.storage.move(self.target, f"{self.run}/old/{uuid.uuid4().hex}")

    def _has(self, marker: str) -> bool:
        return self.storage.status(f"{self.run}/{marker}") is not None


def require_only_own_files(storage: Storage, target: str) -> None:
    if foreign := [path for path in _files_in(storage, target) if not _is_own(path)]:
        raise InputError(
            f"OUTPUT {without_secrets(target)} also holds files that this job did not write: "
            f"{listed(foreign, 5)}. Move them, or choose another OUTPUT."
        )


def _files_in(storage: Storage, folder: str) -> list[str]:
    return [file.path.removeprefix(folder + "/") for file in storage.files(folder)]


def _is_own(path: str) -> bool:
    *folders, name = path.split("/")
    name = name.removeprefix(".").removesuffix(".crc") if name.endswith(".crc") else name
    if name in (SUCCESS, ".DS_Store"):
        return True
    if not folders:
        return name in (MANIFEST, REPORT)
    if folders[0] not in (*TABLES, "metadata"):  # The latter is that of pyspark.ml.
        return False
    # Committers work in folders of their own, and some leave marks such as _committed_123.
    if len(folders) > 1:
        return folders[1].startswith(("_temporary", "__magic", ".spark-staging", ".emrfs_staging"))
    return name.startswith(("part-", ".part-", "_committed", "_started"))
