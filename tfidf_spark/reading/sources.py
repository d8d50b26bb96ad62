"""Which files an INPUT means, and their format. No file is passed over without being counted."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import ParseException, PySparkException
from pyspark.sql import SparkSession

from tfidf_spark.errors import InputError, listed
from tfidf_spark.reading.commits import Listing
from tfidf_spark.reading.file_names import COLUMNAR, FORMATS, chosen_files, family_by_name, only_family, unknown_format
from tfidf_spark.reading.records import without_compression
from tfidf_spark.settings import Settings
from tfidf_spark.storage import WILDCARD, Entry, LocalStorage, Storage, locate, without_secrets

_FAMILIES = {"tsv": "csv", "jsonl": "json", "ndjson": "json", "lines": "text", "feather": "arrow", "ipc": "arrow"}
_SAME_STORE = (("s3", "s3a", "s3n"), ("abfs", "abfss"), ("wasb", "wasbs"))
_NAME_PART = re.compile(r"`((?:[^`]|``)+)`|([^.`\s][^.`]*)")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class InputFile:
    path: str
    name: str  # This is its path from the input's root.
    size: int

    @property
    def partition(self) -> dict[str, str | None]:
        """The KEY=VALUE folders above the file."""
        parts = (folder.partition("=") for folder in self.name.split("/")[:-1] if "=" in folder)
        return {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, _, value in parts}


@dataclass(frozen=True)
class Source:
    """An input: files of a known format, a catalog table (format `table`), or any other Spark source."""

    location: str
    format: str
    roots: list[str]  # An OUTPUT must not overlap these.
    storage: Storage = field(default_factory=LocalStorage)
    base: str = ""
    files: list[InputFile] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)


def find_source(spark: SparkSession, location: str, settings: Settings, default_format: str = "") -> Source:
    """Look at an input without reading it. `default_format` is for files whose names give none."""
    wanted = (settings.format or "").lower()
    if location.startswith("table:"):
        return _table(spark, location.removeprefix("table:"))
    if wanted and _FAMILIES.get(wanted, wanted) not in FORMATS:
        is_path = "/" in location and not location.startswith("jdbc:")
        return Source(location, settings.format or "", _roots_of_table(spark, location) if is_path else [])
    try:
        return _files(location, *locate(location, spark), settings, default_format)
    except OSError as error:
        raise InputError(f"Cannot list {without_secrets(location)} ({error}). Check your rights to it.") from None


def _files(location: str, storage: Storage, path: str, settings: Settings, default_format: str) -> Source:
    wanted, shown, listing = (settings.format or "").lower(), without_secrets(location), Listing(storage)
    base, roots = _roots(storage, path)
    is_one_file = roots[0].path == path and not roots[0].is_folder
    reached = roots if is_one_file else listing.files_in(path) if base == path else listing.files(roots)
    found = list(dict.fromkeys(reached))
    tables = [file for file in found if family_by_name(file) in (*COLUMNAR, None)]
    listing.refuse_tables_above([file._replace(path=storage.real(path)) for file in tables] if is_one_file else tables)
    found = listing.committed(found, is_one_file)

    def name_of(path: str) -> str:
        return path.removeprefix(base).lstrip("/").encode(errors="backslashreplace").decode()

    # Spark's writers stage files in folders such as `_tmp`. In a tree of texts, `_posts` is a folder like any other.
    settled = [file for file in found if not any(map(is_hidden_from_spark, name_of(file.path).split("/")[:-1]))]
    texts = [file for file in found if family_by_name(file) == "text"]
    family = _FAMILIES.get(wanted, wanted) or only_family(settled, shown) or ("text" if texts else default_format)
    candidates = found if family == "text" and wanted != "lines" else settled
    if family in ("parquet", "orc"):
        candidates = [file for file in candidates if not is_hidden_from_spark(file.name)]
    if candidates and not family:
        raise unknown_format(candidates, shown)
    chosen = chosen_files(candidates, family, bool(wanted), without_secrets(base))
    chosen = [file for file in chosen if file.size or family not in COLUMNAR]

    paths = {file.path for file in chosen}
    passed_over = [
        name_of(each) for each in [*listing.passed_over, *(file.path for file in found)] if each not in paths
    ]
    if not chosen and (not settings.extend or is_one_file):
        raise _no_files(shown, passed_over)
    # One text file as one document would have nothing to be compared with.
    is_list = not wanted and is_one_file and not settings.split and without_compression(path).lower().endswith(".txt")
    kind = "lines" if is_list else wanted if wanted in ("lines", "tsv") else family
    files = [InputFile(file.path, name_of(file.path), file.size) for file in chosen]
    read = [path for root in roots for path in _under_each_scheme(root.path)]
    return Source(location, kind if files else "text", read, storage, base, files, passed_over)


def is_hidden_from_spark(name: str) -> bool:
    return name.startswith(("_", ".")) and "=" not in name


def _no_files(shown: str, passed_over: list[str]) -> InputError:
    if not passed_over:
        return InputError(f"The input {shown} has no files. Check the path.")
    return InputError(
        f"The input {shown} has only files that are empty, uncommitted or hidden ({listed(passed_over, 3)}). "
        "Let their writer finish, or rename what starts with _ or a dot."
    )


def quoted_table(name: str) -> str:
    """A table's name for a query. It cannot be a parameter, because on Spark 4.1 Delta's parser drops those."""
    return ".".join(f"`{inside or bare.strip()}`" for inside, bare in _NAME_PART.findall(name))


def _table(spark: SparkSession, name: str) -> Source:
    try:
        spark.table(name)
        described = spark.sql(f"DESCRIBE TABLE EXTENDED {quoted_table(name)}").collect()
    except (PySparkException, Py4JJavaError) as error:
        said = without_secrets(str(getattr(error, "java_exception", error))).strip().partition("\n")[0]
        is_missing = isinstance(error, ParseException) or "_NOT_FOUND]" in said
        cause = f"There is no table {name!r}" if is_missing else f"Spark cannot open the table {name!r} ({said[:500]})"
        raise InputError(f"{cause}. Check its name and the session's catalog settings.") from None
    places = [row[1] for row in described if row[0] == "Location" and "/" in row[1]]
    return Source(name, "table", [root for place in places for root in _roots_of_table(spark, place)])


def _roots_of_table(spark: SparkSession, place: str) -> list[str]:
    with suppress(InputError):  # Iceberg, for one, reads S3 with a client of its own, and needs no Hadoop connector.
        place = locate(place, spark)[1]
    return _under_each_scheme(place.rstrip("/"))


def _under_each_scheme(path: str) -> list[str]:
    """One bucket may be named in several ways, and OUTPUT may use another than INPUT."""
    scheme, _, rest = path.partition("://")
    return next(([f"{each}://{rest}" for each in alike] for alike in _SAME_STORE if scheme in alike), [path])


def _roots(storage: Storage, path: str) -> tuple[str, list[Entry]]:
    """The folder that names are relative to, and what the path names. A path that exists is never a glob."""
    if entry := storage.status(path):
        return path if entry.is_folder else path.rpartition("/")[0], [entry]
    if (wildcard := WILDCARD.search(path)) and (matched := storage.matches(path)):
        return path[: wildcard.start()].rpartition("/")[0], matched
    raise InputError(f"The input {without_secrets(path)} does not exist. Check the path.")
