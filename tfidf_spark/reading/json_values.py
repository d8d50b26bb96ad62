"""JSON values, read so that they can be written again with every digit, and the fields inside them."""

import json
from functools import lru_cache
from typing import Any

from tfidf_spark.columns import find_name
from tfidf_spark.reading.records import ABSENT


class Number(str):
    """A JSON number that is not whole, as it was written."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return found


def _constant(name: str) -> Number | None:
    """Python writes NaN for pandas' missing values."""
    return None if name == "NaN" else Number(name)


DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=Number, parse_constant=_constant, strict=False)
_encode = json.JSONEncoder(ensure_ascii=False).encode


def as_json(value: Any) -> str:
    """A value's JSON text. The `json` module would put a `Number` in quotes."""
    if isinstance(value, dict):
        return "{" + ", ".join([f"{_encode(key)}: {as_json(inner)}" for key, inner in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_json, value)) + "]"
    return str(value) if type(value) in (Number, int) else _encode(value)


@lru_cache(maxsize=4096)
def _key(wanted: str, keys: tuple[str, ...]) -> str | None:
    return find_name(wanted, keys)


def field_of(record: Any, wanted: str) -> Any:
    """The value under a name or a dotted path, or ABSENT."""
    if not isinstance(record, dict):
        return ABSENT
    if (key := wanted if wanted in record else _key(wanted, tuple(record))) is not None:
        return record[key]
    outer, dot, inner = wanted.partition(".")
    return field_of(field_of(record, outer), inner) if dot else ABSENT
