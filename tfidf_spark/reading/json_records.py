"""JSON Lines, and JSON arrays or objects that run over many lines."""

import json
import re
from collections.abc import Iterator
from itertools import chain, count, islice
from typing import Any, TextIO

from tfidf_spark.errors import InputError, listed
from tfidf_spark.reading.decoding import without_nul
from tfidf_spark.reading.json_tables import records_of_only_value, stated_records
from tfidf_spark.reading.json_values import DECODER, as_json, field_of
from tfidf_spark.reading.records import (
    ABSENT,
    MOST_WHOLE_CHARACTERS,
    Item,
    Length,
    Malformed,
    Names,
    Record,
    Request,
    has_ending,
)

_Values = Iterator[tuple[int | None, Any]]

_SPACE = re.compile(r"\s*")
MOST_NAMES = 1000
"""Keys may be data, and so without number. No more than about this many are noted for a file."""


def read_json(text: TextIO, name: str, request: Request) -> Iterator[Item]:
    """One record for each object, and then the keys that they had."""
    names: dict[str, Any] = {}
    parents = {wanted[:place] for wanted in request.columns for place, each in enumerate(wanted) if each == "."}
    number, line_numbers = 0, count(1)
    records = _values(text, name, line_numbers, is_first=not request.part_start)
    if request.part_start is None:
        records = _records(records, name, request, names)
    for number, (line, record) in enumerate(records, 1):
        if isinstance(record, dict):
            if len(names) < MOST_NAMES:
                names.update(record)
                for parent in parents:
                    if isinstance(inner := field_of(record, parent), dict):
                        names.update({f"{parent}.{key}": None for key in inner})
            values = [field_of(record, wanted) for wanted in request.columns]
            if not (problem := _flatten(values, request)):
                yield Record(number, values)
                continue
        else:
            problem = str(record) if isinstance(record, ValueError) else "not a JSON object"
        yield Malformed(f"line {line}" if line else f"record {number}", problem)
    yield Names(list(names))
    if request.part_start is not None:
        yield Length(next(line_numbers) - 1, number)


def is_json_lines(start: str, name: str) -> bool:
    """Whether a file that starts so surely has a record a line: its first line is an object, and another follows."""
    first, *rest = re.split("[\r\n]", start.strip(), maxsplit=1)
    return bool(rest) and isinstance(_parsed_line(first, name, is_first=True), dict)


def _records(values: _Values, name: str, request: Request, names: dict[str, Any]) -> _Values:
    """Each record, and its line if it has one to itself. Adds the columns of tables that were not read to `names`."""
    start = list(islice(values, 1))
    if start and not isinstance(start[0][1], ValueError):  # An error is told at once, before more is read.
        start += islice(values, 1)
    is_stated = request.records or request.orient
    if len(start) == 1 and not is_stated and not isinstance(start[0][1], ValueError):
        ((line, value),) = start
        records, other_names = records_of_only_value(value, name, request)
        names.update(dict.fromkeys(other_names))
        yield from ((line if record is value else None, record) for record in records)
        return
    for line, value in chain(start, values):
        if (line and not is_stated) or isinstance(value, ValueError):
            yield line, value
        else:
            yield from ((line if each is value else None, each) for each in stated_records(value, name, request))


def _values(text: TextIO, name: str, line_numbers: Iterator[int], is_first: bool) -> _Values:
    """Each value, and its line if the file has one a line. A line that cannot be read gives an error as its value."""
    while line := text.readline(MOST_WHOLE_CHARACTERS + 1):
        number = next(line_numbers)
        if line.isspace():
            continue
        value = _parsed_line(line, name, is_first)
        if value is ABSENT:
            yield from _whole_values("\n" * (number - 1) + line + text.read(MOST_WHOLE_CHARACTERS), name)
            return
        yield number, value
        is_first = False
        while len(line) > MOST_WHOLE_CHARACTERS and not line.endswith(("\r", "\n")):
            line = text.readline(MOST_WHOLE_CHARACTERS + 1)


def _parsed_line(line: str, name: str, is_first: bool) -> Any:
    """A line's value or error; ABSENT if it is the start of a file that must be read whole."""
    if is_first and without_nul(line, name).lstrip().startswith("["):
        return ABSENT
    if len(line) > MOST_WHOLE_CHARACTERS:
        return ValueError(
            f"the limit for a line is {MOST_WHOLE_CHARACTERS:,} characters; save shorter records, one a line"
        )
    try:
        return DECODER.decode(line.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        goes_on = error.pos == len(line) and (line.strip() == "{" or not has_ending(name, ".jsonl", ".ndjson"))
        column = min(error.pos, len(line.rstrip("\r\n"))) + 1
        return ABSENT if is_first and goes_on else ValueError(f"not valid JSON ({error.msg} at column {column})")
    except (ValueError, RecursionError) as error:
        return ValueError(f"not valid JSON ({error})")


def _whole_values(content: str, name: str) -> Iterator[tuple[None, Any]]:
    if len(content) > MOST_WHOLE_CHARACTERS:
        raise InputError(
            f"{name} must be read whole, and the limit for that is {MOST_WHOLE_CHARACTERS:,} characters. "
            "Save it as JSON Lines."
        )
    at = 0
    while (at := _SPACE.match(content, at).end()) < len(content):  # type: ignore[union-attr]
        try:
            value, at = DECODER.raw_decode(content, at)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not valid JSON: {error}. Mend the file.") from None
        yield None, value


def _flatten(values: list[Any], request: Request) -> str | None:
    """Join paragraphs, and write kept objects and arrays as JSON text. Says what makes the record unreadable."""
    try:
        for place, value in enumerate(values):
            if request.pretokenized and 0 < place <= request.texts and value is not None and value is not ABSENT:
                if not _is_texts(value):
                    return f"{request.columns[place]!r} is not an array of strings, which --pretokenized needs"
                value = "".join(filter(None, value))
            elif isinstance(value, (list, dict)):
                if place > request.texts:
                    value = values[place] = as_json(value)
                elif place and _is_texts(value):
                    value = values[place] = "\n\n".join(part for part in value if part is not None)
                else:
                    return _not_plain(request.columns[place], value)
            if isinstance(value, str) and not value.isascii():
                value.encode()
    except UnicodeEncodeError:
        return "a text has half of a surrogate pair"
    except RecursionError:
        return "a value is nested too deeply"
    return None


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and set(map(type, value)) <= {str, type(None)}


def _not_plain(column: str, value: list[Any] | dict[str, Any]) -> str:
    if isinstance(value, dict):
        paths = listed((f"{column}.{key}" for key in value), 5)
        return f"{column!r} is an object; name a field inside it by its path ({paths})"
    if any(isinstance(element, dict) for element in value):
        return f"{column!r} holds objects; to read those, add --read-option records={column} and name their columns"
    return f"{column!r} is an array"
