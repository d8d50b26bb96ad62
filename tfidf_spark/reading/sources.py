"""Which files an INPUT means, and their format. No file is passed over without being counted."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import unquote

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import SparkSession

from tfidf_spark.errors import InputError, listed
from tfidf_spark.reading.records import without_compression
from tfidf_spark.settings import Settings
from tfidf_spark.storage import Entry, LocalStorage, Storage, locate, without_secrets

FORMATS = {
    "parquet": (".parquet", ".parq", ".pq"),
    "orc": (".orc",),
    "csv": (".csv", ".tsv", ".tab"),
    "json": (".jsonl", ".ndjson", ".json"),
    "text": (".txt", ".md", ".markdown", ".text", ".rst", ".html", ".htm"),
}
"""The formats that are read file by file, and the endings of their files' names."""
_FAMILIES = {"tsv": "csv", "jsonl": "json", "ndjson": "json", "lines": "text"}
_TABLE_LOGS = {"_delta_log": "delta", ".hoodie": "hudi"}
_BOOKKEEPING = re.compile(r"_SUCCESS|_temporary|_spark_metadata|__MACOSX|_(common_)?metadata|_(committed|started)_.*")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class InputFile:
    path: str
    name: str  # From the input's root.
    size: int

    @property
    def partition(self) -> dict[str, str | None]:
        """The KEY=VALUE folders above the file."""
        parts = (unquote(folder).partition("=") for folder in self.name.split("/")[:-1] if "=" in folder)
        return {key: None if value == _NULL_PARTITION else value for key, _, value in parts}


@dataclass(frozen=True)
class Source:
    """An input: files of a known format, a catalog table (format `table`), or any other Spark source."""

    location: str
    format: str
    roots: list[str]  # What an OUTPUT must not overlap.
    storage: Storage = field(default_factory=LocalStorage)
    base: str = ""
    files: list[InputFile] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)


def find_source(spark: SparkSession, location: str, settings: Settings) -> Source:
    """Look at an input without reading it."""
    wanted = (settings.format or "").lower()
    if location.startswith("table:"):
        return _table(spark, location.removeprefix("table:"))
    if wanted and _FAMILIES.get(wanted, wanted) not in FORMATS:
        is_path = "/" in location and not location.startswith("jdbc:")
        return Source(location, settings.format or "", [locate(location, spark)[1]] if is_path else [])

    storage, path = locate(location, spark)
    base, roots = _roots(storage, path)
    passed_over: list[str] = []
    found = {entry.path: entry for root in roots for entry in _visible_files(storage, root, passed_over)}
    names = (path.removeprefix(base + "/").encode(errors="backslashreplace").decode() for path in found)
    files = [InputFile(file.path, name, file.size) for file, name in zip(found.values(), names, strict=True)]
    family = _FAMILIES.get(wanted, wanted) or _family_of(files, location, bool(settings.extend))
    chosen = [file for file in files if _family_by_name(file) == family] or files
    if family in ("parquet", "orc"):  # Spark hides these names, and fails on an empty file.
        chosen = [file for file in chosen if file.size and not file.name.rpartition("/")[2].startswith("_")]
    paths = {file.path for file in chosen}
    passed_over = [each.removeprefix(base + "/") for each in [*passed_over, *found] if each not in paths]
    # One text file as one document would have nothing to be compared with.
    is_list = (
        not wanted
        and family == "text"
        and not settings.split
        and path in found
        and without_compression(path).lower().endswith(".txt")
    )
    kind = "lines" if is_list else wanted if wanted in ("lines", "tsv") else family
    return Source(location, kind, [root.path for root in roots], storage, base, chosen, passed_over)


def _table(spark: SparkSession, name: str) -> Source:
    try:
        spark.table(name)
        described = spark.sql("DESCRIBE TABLE EXTENDED IDENTIFIER(:name)", {"name": name}).collect()
    except (AnalysisException, ParseException):
        raise InputError(f"There is no table {name!r}. Check its name and the session's catalog settings.") from None
    return Source(
        name, "table", [locate(row[1], spark)[1] for row in described if row[0] == "Location" and "/" in row[1]]
    )


def _roots(storage: Storage, path: str) -> tuple[str, list[Entry]]:
    """The folder that names are relative to, and what the path names. A path that exists is never a glob."""
    if entry := storage.status(path):
        return path if entry.is_folder else path.rpartition("/")[0], [entry]
    if (special := re.search(r"[*?\[{]", path)) and (matched := storage.matches(path)):
        return path[: special.start()].rpartition("/")[0], matched
    raise InputError(f"The input {without_secrets(path)} does not exist. Check the path.")


def _visible_files(storage: Storage, entry: Entry, passed_over: list[str]) -> Iterator[Entry]:
    if not entry.is_folder:
        if not _BOOKKEEPING.fullmatch(entry.name):
            yield entry
        return
    for child in storage.children(entry.path):
        if child.name in _TABLE_LOGS:  # Its files also hold rows that were deleted.
            kind = _TABLE_LOGS[child.name]
            raise InputError(f"{without_secrets(entry.path)} is a {kind} table. Read it with --format {kind}.")
        if child.name.endswith(".crc") or _BOOKKEEPING.fullmatch(child.name):
            continue
        if child.name.startswith("."):
            passed_over.append(child.path)
        else:
            yield from _visible_files(storage, child, passed_over)


def _family_by_name(file: InputFile) -> str | None:
    name = without_compression(file.name).lower()
    return next((family for family, endings in FORMATS.items() if name.endswith(endings)), None)


def _family_of(files: list[InputFile], location: str, may_be_empty: bool) -> str:
    shown = without_secrets(location)
    if not files:
        if may_be_empty:
            return "text"
        raise InputError(f"The input {shown} has no files. Check the path.")
    if any(file.name.endswith(".metadata.json") for file in files):
        raise InputError(f"{shown} is an Iceberg table. Read it with --format iceberg, or as table:db.name.")
    families = Counter(filter(None, map(_family_by_name, files)))
    if len(families) > 1:  # A README does not make a folder of tables a folder of texts.
        families -= Counter(
            "text" for file in files if re.search(r"(?i)(^|/)(readme|licen[cs]e)\.(md|txt)$", file.name)
        )
    if len(families) != 1:
        kinds = ", ".join(f"{count:,} {family}" for family, count in families.items())
        cause = (
            f"has files of several formats ({kinds})"
            if families
            else f"has no file of a known format ({listed((file.name for file in files), 3)})"
        )
        raise InputError(f"The input {shown} {cause}. Say which to read with --format: {', '.join(FORMATS)} or lines.")
    return next(iter(families))
