"""JSON Lines, and JSON arrays or objects that run over many lines."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Any, TextIO

from tfidf_spark.columns import find_name
from tfidf_spark.errors import InputError
from tfidf_spark.reading.records import (
    ABSENT,
    MOST_WHOLE_CHARACTERS,
    Item,
    Malformed,
    Names,
    Record,
    Request,
    without_nul,
)

_SPACE = re.compile(r"\s*")


class Number(str):
    """A JSON number that is not whole, as it was written."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=Number, parse_constant=lambda _: None, strict=False)


def read_json(text: TextIO, name: str, request: Request) -> Iterator[Item]:
    """One record for each object."""
    for number, (position, value) in enumerate(_values(text, name), 1):
        if isinstance(value, dict):
            if number == 1:
                yield Names(list(value))
            values = [_field(value, wanted) for wanted in request.columns]
            if not (problem := _problem(values, request)):
                yield Record(number, values)
                continue
        else:
            problem = f"not valid JSON ({value})" if isinstance(value, Exception) else "not a JSON object"
        yield Malformed(position, problem)


def _values(text: TextIO, name: str) -> Iterator[tuple[str, Any]]:
    """Each value and its position. A line that does not parse gives its error."""
    lines = enumerate(iter(lambda: text.readline(MOST_WHOLE_CHARACTERS + 1), ""), 1)
    first = next(((number, line) for number, line in lines if line.strip()), None)
    if first is None:
        return
    start = without_nul(first[1], name).strip()
    if start.startswith("[") or start == "{":
        yield from _whole_values("\n" * (first[0] - 1) + first[1] + text.read(MOST_WHOLE_CHARACTERS), name)
        return
    for number, line in chain([first], lines):
        if not line.isspace():
            try:
                yield f"line {number}", _DECODER.decode(line.removeprefix("\ufeff"))
            except (ValueError, RecursionError) as error:
                said = f"{error.msg} at column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
                yield f"line {number}", ValueError(said)


def _whole_values(content: str, name: str) -> Iterator[tuple[str, Any]]:
    if len(content) > MOST_WHOLE_CHARACTERS:
        raise InputError(f"{name} is a JSON array of over {MOST_WHOLE_CHARACTERS:,} characters. Save it as JSON Lines.")
    at, number = 0, 0
    while (at := _SPACE.match(content, at).end()) < len(content):  # type: ignore[union-attr]
        try:
            value, at = _DECODER.raw_decode(content, at)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not valid JSON: {error}. Mend the file.") from None
        for each in value if isinstance(value, list) else [value]:
            number += 1
            yield f"record {number}", each


@lru_cache(maxsize=4096)
def _key(wanted: str, keys: tuple[str, ...]) -> str | None:
    return find_name(wanted, keys)


def _field(record: Any, wanted: str) -> Any:
    if not isinstance(record, dict):
        return ABSENT
    if (key := wanted if wanted in record else _key(wanted, tuple(record))) is not None:
        return record[key]
    outer, dot, inner = wanted.partition(".")
    return _field(_field(record, outer), inner) if dot else ABSENT


def _problem(values: list[Any], request: Request) -> str | None:
    """Join a text that is a list of texts, and say what else makes a record unreadable."""
    for place, value in enumerate(values[: 1 + request.texts]):
        if place and isinstance(value, list) and all(isinstance(part, str) for part in value):
            values[place] = "\n\n".join(value)
        elif isinstance(value, list | dict):
            return f"{request.columns[place]!r} is an object or an array; name a field inside it by a dotted path"
    try:
        for value in values:
            if isinstance(value, str) and not value.isascii():
                value.encode()
    except UnicodeEncodeError:
        return "a text has half of a surrogate pair"
    return None
