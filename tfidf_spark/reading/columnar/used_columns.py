"""The columns that a run uses, found and checked in every file."""

from collections import defaultdict
from dataclasses import dataclass

from pyspark.sql import types as T

from tfidf_spark.columns import find_name, missing_column, names_in
from tfidf_spark.errors import InputError
from tfidf_spark.reading.column_checks import lacking_column, named_columns
from tfidf_spark.reading.columnar.column_types import NULL, Unreadable, category, parts_of
from tfidf_spark.settings import Settings
from tfidf_spark.stages.documents import column_names

Path = tuple[str, ...]


@dataclass(frozen=True)
class Used:
    """What the run reads of one file's schema."""

    schema: T.StructType
    names: list[str]  # The result spells the fields' names as the first file does.


def used_columns(schemas: dict[str, T.StructType], settings: Settings, allows_missing: bool) -> list[Used]:
    """For each schema, given under the name of a file that has it, the part that is used. The parts fit together."""
    options = named_columns(settings)
    # A condition's other words are keywords, or mistakes that Spark will report.
    paths = {wanted: _path(wanted, schemas) for wanted in (*names_in(settings.where or ""), *options)}
    for wanted, option in options.items():
        if not any(_pruned(schema, [paths[wanted]], file) for file, schema in schemas.items()):
            raise missing_column(wanted, option, column_names(next(iter(schemas.values()))))

    spelling: dict[str, str] = {}
    used = {}
    for file, schema in schemas.items():
        renamed: dict[str, str] = {}
        for path in paths.values():
            if name := find_name(path[0], schema.names, file):
                renamed[name] = spelling.setdefault(path[0], renamed.get(name, name))
        part = _pruned(schema, list(paths.values()), file)
        used[file] = Used(part, [renamed[name] for name in part.names])

    parts = {
        file: dict(parts_of(T.StructType(list(map(T.StructField, own.names, (f.dataType for f in own.schema))))))
        for file, own in used.items()
    }
    id_path = (spelling[paths[settings.id_column][0]], *paths[settings.id_column][1:])
    _require_fitting_types(parts, id_path)
    if not allows_missing:
        _require_in_each_file(parts, schemas)
    return list(used.values())


def _path(wanted: str, schemas: dict[str, T.StructType]) -> Path:
    is_plain = any(find_name(wanted, schema.names, file) for file, schema in schemas.items())
    return (wanted,) if is_plain else tuple(wanted.split("."))


def _pruned(schema: T.StructType, paths: list[Path], file: str) -> T.StructType:
    """The fields that these paths lead to, in their own order."""
    inner = defaultdict(list)
    for path in paths:
        inner[find_name(path[0], schema.names, file)].append(path[1:])
    fields = []
    for field in schema:
        kind = field.dataType
        if field.name in inner and isinstance(kind, T.StructType) and all(inner[field.name]):
            if part := _pruned(kind, inner[field.name], file):
                fields.append(T.StructField(field.name, part))
        elif field.name in inner:
            fields.append(T.StructField(field.name, kind))
    return T.StructType(fields)


def _require_fitting_types(parts: dict[str, dict[Path, T.DataType]], id_path: Path) -> None:
    first: dict[Path, tuple[str, str]] = {}
    for file, own in parts.items():
        for path, kind in own.items():
            name = ".".join(path)
            if isinstance(kind, Unreadable):
                raise InputError(
                    f"The column {name!r} of {file} is of type {kind.name}, which Spark cannot read. "
                    "Do without it, or store it as text or a number."
                )
            if kind is NULL:
                continue
            found = category(kind)
            expected, other = first.setdefault(path, (found, file))
            # pandas turns integers into floats where one is missing. Long ids would not survive that.
            if found != expected and ({found, expected} != {"integer", "fraction"} or path == id_path):
                raise InputError(
                    f"The column {name!r} is of type {expected} in {other}, and {found} in {file}. "
                    "Give it one type in all files."
                )


def _require_in_each_file(parts: dict[str, dict[Path, T.DataType]], schemas: dict[str, T.StructType]) -> None:
    holders = {path: file for file, own in parts.items() for path in own}
    for file, own in parts.items():
        for path, holder in holders.items():
            if path not in own and not any(own.get(path[:length]) is NULL for length in range(len(path))):
                raise lacking_column(".".join(path), file, column_names(schemas[file]), holder)
