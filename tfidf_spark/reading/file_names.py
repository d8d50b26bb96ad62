"""What files' names say: their format, and whether one that is not of it may hold documents all the same."""

import re
from collections import Counter

from tfidf_spark.errors import InputError, listed
from tfidf_spark.reading.records import without_compression
from tfidf_spark.storage import Entry

FORMATS = {
    "parquet": (".parquet", ".parq", ".pq"),
    "orc": (".orc",),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "csv": (".csv", ".tsv", ".tab"),
    "json": (".jsonl", ".ndjson", ".json"),
    "text": (".txt", ".md", ".markdown", ".text", ".rst", ".html", ".htm"),
}
"""The formats that are read file by file, and the endings of their files' names."""
COLUMNAR = ("parquet", "orc", "arrow")

_CODECS = "gz|gzip|zstd?|bz2|xz|lz4|lzo|lzma|lz|snappy|sz|br|brotli|deflate|zlib|z"
_PACKED = re.compile(rf"\.({_CODECS}|zip|tar|tgz|tbz2?|txz|7z|rar)$")
_OTHER_DATA = re.compile(r"\.(avro|xls[xmb]?|ods|jsonlines|jl|ldjson|psv|dat|data|seq|warc|wet|tfrecords?|lance)$")
_ENDING = re.compile(r"\.(?!c\d{3}$)[a-z][a-z0-9]*$")  # Spark numbers a task's files c000, c001 and so on.
_ABOUT_THE_DATA = re.compile(
    r"(readme|licen[cs]e|notice|copying|authors|changelog|version|manifest|makefile|dockerfile|(md5|sha\d+)sums)"
    r"(\.(md|txt|rst))?|.*\.(md5|sha\d*|sig|asc|idx|index|lock|dvc)"
)


def family_by_name(file: Entry) -> str | None:
    name = file.name.lower()
    # In `a.parquet.gzip` the last ending names the codec inside the file.
    return _family_by_ending(without_compression(name)) or _family_by_ending(_PACKED.sub("", name), COLUMNAR)


def _family_by_ending(name: str, among: tuple[str, ...] = tuple(FORMATS)) -> str | None:
    return next((family for family in among if name.endswith(FORMATS[family])), None)


def is_about_the_data(file: Entry) -> bool:
    """Whether a file is a README, a checksum or the like."""
    return bool(_ABOUT_THE_DATA.fullmatch(file.name.lower()))


def only_family(files: list[Entry], shown: str) -> str | None:
    """The one format that the files' names give, if any."""
    families = Counter(filter(None, map(family_by_name, files)))
    if len(families) > 1:  # A README or a web page does not make a folder of tables a folder of texts.
        about = (file for file in files if is_about_the_data(file) or file.name.lower().endswith((".html", ".htm")))
        families -= Counter(filter(None, map(family_by_name, about)))
    if len(families) > 1:
        kinds = ", ".join(f"{count:,} {family}" for family, count in families.items())
        raise InputError(f"The input {shown} has files of several formats ({kinds}). Say which to read with --format.")
    return next(iter(families), None)


def unknown_format(files: list[Entry], shown: str) -> InputError:
    unreadable = [file for file in files if _is_packed(file) or _OTHER_DATA.search(_plain_name(file))]
    remedy = "Unpack or convert it, or name" if unreadable else "Name"
    return InputError(
        f"The input {shown} has no file of a known format ({_names(unreadable or files)}). "
        f"{remedy} its format with --format: {', '.join(FORMATS)} or lines."
    )


def chosen_files(files: list[Entry], family: str, is_stated: bool, base: str) -> list[Entry]:
    """The files to read as this format. Another that may hold documents stops the run, unless its format is known."""
    named = [file for file in files if family_by_name(file) == family]
    others = [file for file in files if family_by_name(file) != family and not is_about_the_data(file)]
    if not named:  # The user has said what the names do not.
        unpacked = others or files
        if packed := list(filter(_is_packed, unpacked)):
            raise InputError(f"Cannot unpack {_names(packed)}. Unpack it, or compress it with gzip or zstd.")
        return unpacked
    unknown = [file for file in others if file.size and not family_by_name(file)]
    bare = [file for file in unknown if not _is_packed(file) and not _ENDING.search(_plain_name(file))]
    if bare and not is_stated:
        raise InputError(
            f"The input has {_names(bare)}, with no ending, beside its {family} files. "
            f"Read them all with --format {family}, or leave it out with the input {_glob_for(named, base)}."
        )
    stems = set(map(_stem, named))
    series = set() if family == "text" else {_without_numbers(stem) for stem in stems if re.search(r"\d", stem)}
    chosen = {*named, *bare}
    if doubtful := [
        file
        for file in unknown
        if file not in chosen
        and (_looks_like_data(file) or (_stem(file) not in stems and _without_numbers(_stem(file)) in series))
    ]:
        raise InputError(
            f"The input has {_names(doubtful)} beside its {family} files, and it may hold documents. Unpack, convert "
            f"or rename it to match them, or leave it out with the input {_glob_for(named, base)}."
        )
    return [file for file in files if file in chosen]


def _plain_name(file: Entry) -> str:
    return without_compression(file.name.lower())


def _is_packed(file: Entry) -> bool:
    """Whether a file is an archive, or compressed in a way that no reader undoes."""
    return bool(_PACKED.search(_plain_name(file)))


def _looks_like_data(file: Entry) -> bool:
    name = _plain_name(file)
    has_inner_ending = _family_by_ending(name.rpartition(".")[0]) is not None
    return _is_packed(file) or has_inner_ending or bool(_OTHER_DATA.search(name))


def _stem(file: Entry) -> str:
    return file.name.partition(".")[0]


def _without_numbers(stem: str) -> str:
    return re.sub(r"\d+", "0", stem)


def _names(files: list[Entry]) -> str:
    return listed((file.name for file in files), 3)


def _glob_for(files: list[Entry], base: str) -> str:
    """A glob for the files that end as these do."""
    endings = sorted({file.name[without_compression(file.name).rfind(".") :] for file in files})
    return f"'{base}/**/*{endings[0] if len(endings) == 1 else '{' + ','.join(endings) + '}'}'"
