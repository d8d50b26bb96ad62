"""The files below an input, and which of them their writers have committed."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any
from urllib.parse import unquote

from tfidf_spark.errors import InputError
from tfidf_spark.storage import Entry, Storage, without_secrets

_BOOKKEEPING = re.compile(
    r"_SUCCESS|_spark_metadata|__MACOSX|_(common_)?metadata|_(committed|started)_.*|.*\.crc"
    r"|dataset_(infos?|dict)\.json"
)
_TABLE_LOGS = {"_delta_log": "delta", ".hoodie": "hudi"}
_SINK_LOG = "_spark_metadata"
_TRANSACTION = re.compile(r"-tid-(\d+)")


class Listing:
    """Walks folders, and remembers what they hold, so that looking for a writer's log seldom costs a request."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._walked: dict[str, set[str]] = {}
        self._logs: dict[str, dict[str, list[str]] | None] = {}
        self.passed_over: list[str] = []

    def files(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """The files among and below these entries, but for hidden ones and writers' own records."""
        for entry in entries:
            if _BOOKKEEPING.fullmatch(entry.name):
                continue
            if entry.name.startswith(".") or entry.name == "_temporary" or entry.name.endswith("._COPYING_"):
                self.passed_over.append(entry.path)
            else:
                yield from self.files_in(entry.path) if entry.is_folder else [entry]

    def files_in(self, folder: str) -> Iterator[Entry]:
        children, real = self._storage.children(folder), self._storage.real(folder)
        self._walked[real] = {child.name for child in children}
        self._refuse_table(real)
        is_dataset = "dataset_info.json" in self._walked[real]
        return self.files(child for child in children if not (is_dataset and child.name == "state.json"))

    def refuse_tables_above(self, files: Iterable[Entry]) -> None:
        """Stop if any of these files belongs to a lake table, however far above it the log lies."""
        for folder in sorted({above for own in self._by_folder(files) for above in _with_parents(own)}):
            self._refuse_table(folder)

    def committed(self, files: list[Entry], was_named: bool) -> list[Entry]:
        """The files that no log or marker rules out. `was_named` spares a single file the listing of its folder."""
        ruled_out: set[str] = set()
        for folder, inside in self._by_folder(files).items():
            names = {file.name for file in inside}
            if not was_named or any(map(_TRANSACTION.search, names)):
                beside = self._walked.get(folder) or {entry.name for entry in self._storage.children(folder)}
                names -= self._ruled_out_by_markers(folder, beside) | self._outside_saved_dataset(folder, beside)
            for sink in _with_parents(folder):
                if (log := self._sink_log(sink)) is not None:
                    # The log has absolute paths, and the folder may have been moved since.
                    below = folder.removeprefix(sink)
                    names = {name for name in names if any(path.endswith(below) for path in log.get(name, ()))}
            ruled_out.update(file.path for file in inside if file.name not in names)
        self._require_logged_files({file.name for file in files})
        self.passed_over += sorted(ruled_out)
        return [file for file in files if file.path not in ruled_out]

    def _by_folder(self, files: Iterable[Entry]) -> dict[str, list[Entry]]:
        named = defaultdict(list)
        real: dict[str, list[Entry]] = defaultdict(list)
        for file in files:
            named[file.path.rpartition("/")[0]].append(file)
        for folder, inside in named.items():
            real[self._storage.real(folder or "/")] += inside
        return real

    def _has(self, folder: str, name: str) -> bool:
        if folder in self._walked:
            return name in self._walked[folder]
        with suppress(PermissionError):  # A user may have no right to look above the input.
            return self._storage.status(f"{folder}/{name}") is not None
        return False

    def _refuse_table(self, folder: str) -> None:
        shown = without_secrets(folder)
        kind = next((kind for log, kind in _TABLE_LOGS.items() if self._has(folder, log)), None)
        call = f"{shown} with --format {kind}"
        if not kind and self._has(folder, "metadata"):
            with suppress(PermissionError):
                names = [entry.name for entry in self._storage.children(f"{folder}/metadata")]
                if versions := [name for name in names if name.endswith((".metadata.json", ".metadata.json.gz"))]:
                    # Unless the versions are named v1, v2 and so on, only a catalog knows which is the current one.
                    kind, has_catalog = "iceberg", not versions[-1].startswith("v")
                    call = "table:CATALOG.DB.NAME" if has_catalog else f"{shown} with --format iceberg"
        if kind:
            raise InputError(
                f"{shown} is a table in {kind.title()} format, so its files also hold deleted rows. "
                f"Read {call}, and choose rows with --where."
            )

    def _sink_log(self, folder: str) -> dict[str, list[str]] | None:
        """For a streaming sink, each committed file's name, and the folders in which it was written."""
        if folder not in self._logs:
            self._logs[folder] = self._read_sink_log(f"{folder}/{_SINK_LOG}") if self._has(folder, _SINK_LOG) else None
        return self._logs[folder]

    def _read_sink_log(self, log: str) -> dict[str, list[str]]:
        found = (re.fullmatch(r"(\d+)(\.compact)?", entry.name) for entry in self._storage.children(log))
        batches = {int(batch[1]): batch[0] for batch in found if batch}
        # A compacted batch repeats all earlier ones.
        first = max((number for number, name in batches.items() if name.endswith(".compact")), default=0)
        actions = {}
        for number in range(first, max(batches, default=-1) + 1):
            for entry in self._json_lines(f"{log}/{batches.get(number, number)}", header=1):
                actions[unquote(entry["path"])] = entry["action"]
        folders = defaultdict(list)
        for path, action in actions.items():
            if action == "add":
                folder, _, name = path.rpartition("/")
                folders[name].append(folder)
        return folders

    def _require_logged_files(self, names: set[str]) -> None:
        for sink in self._walked:
            if missing := sorted(set(self._sink_log(sink) or ()) - names):
                shown = without_secrets(sink)
                raise InputError(
                    f"{shown} has lost {missing[0]}, which its {_SINK_LOG} lists. "
                    f"Restore it, or read the files that are left as '{shown}/*'."
                )

    def _ruled_out_by_markers(self, folder: str, names: set[str]) -> set[str]:
        """Databricks marks a write with `_started_N` and `_committed_N`, and puts `-tid-N` in its files' names."""
        added: dict[str, set[str]] = {name: set() for name in names if name.startswith("_started_")}
        removed = set()
        for marker in (name for name in names if name.startswith("_committed_")):
            started = marker.replace("_committed_", "_started_")
            added.pop(started, None)
            for commit in self._json_lines(f"{folder}/{marker}"):
                removed.update(commit.get("removed", ()))
                if "added" in commit:  # Any other file of this write was left by a failed task.
                    added[started] = set(commit["added"])
        writes = {name: f"_started_{found[1]}" for name in names if (found := _TRANSACTION.search(name))}
        return removed | {name for name, write in writes.items() if write in added and name not in added[write]}

    def _outside_saved_dataset(self, folder: str, names: set[str]) -> set[str]:
        """Hugging Face keeps caches and stale shards beside a dataset's own, which `state.json` lists."""
        if "dataset_info.json" not in names:
            return set()
        shards = {name for name in names if name.endswith(".arrow")}
        if "state.json" not in names:
            return {name for name in shards if name.startswith("cache-")}
        state = json.loads(self._storage.read(f"{folder}/state.json"))
        own = {file["filename"] for file in state.get("_data_files", ())}
        if missing := sorted(own - shards):
            raise InputError(f"{without_secrets(folder)} has lost {missing[0]}, which state.json lists. Restore it.")
        return shards - own | {"state.json"}

    def _json_lines(self, path: str, header: int = 0) -> list[Any]:
        try:
            return [json.loads(line) for line in self._storage.read(path).splitlines()[header:]]
        except (FileNotFoundError, ValueError):
            raise InputError(f"The commit log {without_secrets(path)} is missing or damaged. Restore it.") from None


def _with_parents(folder: str) -> list[str]:
    """A folder and all above it, up to its file system's root."""
    root, below = re.findall("^([^/]*(?://[^/]*)?)(.*)", folder, re.DOTALL)[0]
    return list(accumulate(below.split("/")[1:], lambda above, name: f"{above}/{name}", initial=root))
