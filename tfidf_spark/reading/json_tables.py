"""One JSON value that holds a whole table: an object around an array of records, or one of pandas' layouts."""

from collections.abc import Iterator
from typing import Any

from tfidf_spark.errors import InputError, listed
from tfidf_spark.reading.json_values import field_of
from tfidf_spark.reading.records import ABSENT, Request, has_ending

_INDEX = "index"
"""The column that holds the keys of rows, as pandas calls it."""


def stated_records(value: Any, name: str, request: Request) -> list[Any]:
    """The records in a value, as `--read-option` describes them. With no such option, an array has one an element."""
    if request.records:
        value = field_of(value, request.records)
        if not isinstance(value, list):
            raise InputError(f"{name} has no array {request.records!r}. Name one with --read-option records=KEY.")
        return _from_array(value)
    if request.orient == "columns":
        return _from_columns(value, name, request)
    return value if isinstance(value, list) else [value]


def records_of_only_value(value: Any, name: str, request: Request) -> tuple[list[Any], list[str]]:
    """The records in a file's only value. If no table in it has the text, also the columns of those that it holds."""
    if isinstance(value, list):
        return _from_array(value), []
    if not isinstance(value, dict) or _is_plain(field_of(value, request.columns[0])):
        return [value], []
    if texts := _texts_in(value, request):
        return _from_columns(value, name, request) if _is_by_column(value, texts, name, request) else [value], []

    tables = dict(_arrays_of_objects(value))
    if all(isinstance(row, dict) for row in value.values()):
        tables[""] = [{_INDEX: key, **row} for key, row in value.items()]
        if all(_texts_in(row, request) for row in tables[""]):
            return tables[""], []
    elif rows := _from_split(value):
        return rows, []
    fitting = [path for path, rows in tables.items() if path and any(_texts_in(row, request) for row in rows)]
    if len(fitting) > 1:
        raise InputError(
            f"{name} has records under each of {listed(fitting)}. Choose, as with --read-option records={fitting[0]}"
        )
    if fitting:
        return tables[fitting[0]], []
    inner = dict.fromkeys(key for rows in tables.values() for row in rows if isinstance(row, dict) for key in row)
    # A table has fewer columns than rows, and a message shows only the first names.
    return [value], [key for keys in sorted([value, inner], key=len) for key in keys]


def _is_plain(value: Any) -> bool:
    return value is not ABSENT and not isinstance(value, list | dict)


def _texts_in(row: Any, request: Request) -> list[Any]:
    return [text for wanted in request.text_columns if (text := field_of(row, wanted)) is not ABSENT]


def _is_by_column(table: dict[str, Any], texts: list[Any], name: str, request: Request) -> bool:
    """Whether an object that has the text columns, and no id of its own, holds many documents."""
    if all(isinstance(text, dict) for text in texts):
        return all(isinstance(column, dict) for column in table.values())
    if not all(isinstance(text, list) for text in texts):
        return False
    if isinstance(field_of(table, request.columns[0]), list):
        return True
    if request.pretokenized:
        return any(isinstance(part, list) for part in texts[0])
    if has_ending(name, ".jsonl", ".ndjson") or len(texts[0]) < 2 or any(isinstance(part, dict) for part in texts[0]):
        return False
    raise InputError(
        f"{name} can be read in two ways: its text is an array of {len(texts[0]):,}. If each is a document, add "
        "--read-option orient=columns; if they are one document's paragraphs, add --read-option orient=records"
    )


def _from_columns(table: Any, name: str, request: Request) -> list[Any]:
    """The rows of columns that are arrays of one length, or objects with a key for each row."""
    text = next(iter(_texts_in(table, request)), None)
    if not isinstance(text, list | dict):
        return [table]
    used = [column for wanted in request.columns if isinstance(column := field_of(table, wanted), list)]
    if len({len(column) for column in used}) > 1:
        raise InputError(f"{name} has columns of different lengths. Give each a value for every document.")
    rows: dict[Any, dict[str, Any]] = {}
    for key, column in table.items():
        if isinstance(column, dict) and isinstance(text, dict):
            for index, cell in column.items():
                rows.setdefault(index, {_INDEX: index})[key] = cell
        elif isinstance(column, list) and isinstance(text, list) and len(column) == len(text):
            for index, cell in enumerate(column):
                rows.setdefault(index, {})[key] = cell
    return list(rows.values())


def _from_split(table: dict[str, Any]) -> list[Any]:
    """The rows of pandas' `split` layout; none if the table is not one."""
    names, rows, keys = table.get("columns"), table.get("data"), table.get(_INDEX)
    if not isinstance(names, list) or not isinstance(rows, list) or len(set(map(str, names))) < len(names):
        return []
    if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
        return []
    records = [dict(zip(map(str, names), row, strict=True)) for row in rows]
    if isinstance(keys, list) and len(keys) == len(rows):
        return [{_INDEX: key, **record} for key, record in zip(keys, records, strict=True)]
    return records


def _from_array(elements: list[Any]) -> list[Any]:
    """Texts are documents with no other column, and arrays are rows whose columns are named by their place."""
    kinds = set(map(type, elements)) - {type(None)}
    if kinds == {str}:
        return [{"text": text} for text in elements]
    if kinds == {list} and not any(isinstance(cell, dict) for row in elements if row for cell in row):
        return [{str(place): cell for place, cell in enumerate(row or [])} for row in elements]
    return elements


def _arrays_of_objects(outer: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in outer.items():
        if isinstance(value, dict):
            yield from _arrays_of_objects(value, f"{prefix}{key}.")
        elif isinstance(value, list) and any(isinstance(element, dict) for element in value):
            yield prefix + key, value
