"""In a task: parse files of a text format into rows of texts, and note what was met on the way."""

import pickle
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from decimal import Decimal
from typing import Any

import pyarrow as pa

from tfidf_spark.errors import printable
from tfidf_spark.reading.decoding import decoded
from tfidf_spark.reading.delimited import read_delimited
from tfidf_spark.reading.findings import Findings, Seen, malformed_error
from tfidf_spark.reading.json_records import read_json
from tfidf_spark.reading.json_values import Number, as_json
from tfidf_spark.reading.partitions import partition_value
from tfidf_spark.reading.parts import Part
from tfidf_spark.reading.plain import read_plain
from tfidf_spark.reading.records import ABSENT, Item, Length, Malformed, Names, Record, Request

READERS = {"csv": read_delimited, "tsv": read_delimited, "json": read_json, "text": read_plain, "lines": read_plain}

_BATCH_CHARACTERS = 4 << 20


def row_schema(request: Request) -> pa.Schema:
    """A record's row has `place` and values; a rejected one's `place` and `reason`; a task's last, `findings`."""
    names = ["place", *(f"value{number}" for number in range(len(request.columns))), "part", "reason"]
    terms = names[2 : 2 + request.texts] if request.pretokenized else []
    types = {name: pa.list_(pa.string()) if name in terms else pa.string() for name in names}
    return pa.schema(types | {"findings": pa.binary()})


def parse_files(parts: Iterable[Part], request: Request, skips_bad: bool) -> Iterator[pa.Table]:
    """Rows for these files, or parts of files."""
    findings, schema = Findings([set() for _ in request.columns]), row_schema(request)
    rows: list[list[Any]] = []
    size = 0
    for part in parts:
        seen = Seen(part.file.name, part.start, [set() for _ in request.columns])
        for row in _rows(part, request, skips_bad, seen, findings.dropped):
            rows.append(row)
            size += 100 + sum(map(len, filter(None, row)))
            if request.pretokenized:
                size += sum(len(term or "") + 8 for terms in row[2 : 2 + request.texts] for term in terms or ())
            if size > _BATCH_CHARACTERS:
                yield _table(rows, schema)
                findings.size += size
                rows, size = [], 0
        if part.start is None:
            findings.add_file(seen)
        else:
            findings.parts.append(seen)
    findings.size += size
    rows.append([*[None] * (len(schema) - 1), pickle.dumps(findings)])
    yield _table(rows, schema)


def _table(rows: list[list[Any]], schema: pa.Schema) -> pa.Table:
    return pa.table(list(map(pa.array, zip(*rows, strict=True), schema.types)), schema=schema)


def read_items(part: Part, request: Request) -> Iterator[Item]:
    name = part.file.name
    with part.open() as raw, decoded(raw, name, request.encoding, is_start=not part.start) as text:
        yield from READERS[request.format](text, name, replace(request, part_start=part.start))


def _rows(part: Part, request: Request, skips_bad: bool, seen: Seen, dropped: Counter[str]) -> Iterator[list[Any]]:
    file, kinds, key = part.file, seen.kinds, seen.part
    inherited = [partition_value(file, wanted) for wanted in request.columns]
    is_csv = request.format in ("csv", "tsv")
    blank_is_null = [is_csv and not 0 < place <= request.texts for place in range(len(kinds))]
    for item in read_items(part, request):
        if isinstance(item, Record):
            seen.records += 1
            row: list[Any] = [f"{file.name}:{item.number}"]
            for place, value in enumerate(item.values):
                if type(value) is str and not (blank_is_null[place] and not value.strip()):
                    kinds[place].add("string")
                    row.append(value)
                else:
                    value = inherited[place] if value is ABSENT else None if blank_is_null[place] else value
                    row.append(_as_text(value, kinds[place]))
            row += (key, None, None)
            yield row
        elif isinstance(item, Malformed) and skips_bad:
            dropped["malformed records"] += 1
            yield [f"{file.name}, {item.position}", *[None] * len(kinds), key, printable(item.reason), None]
        elif isinstance(item, Malformed):
            if not part.start:
                raise malformed_error(file.name, item)
            seen.failure = item
            return
        elif isinstance(item, Names):
            seen.names = [*item.names, *file.partition]
        elif isinstance(item, Length):
            seen.length = item
        else:
            dropped[item.reason] += 1


def _as_text(value: Any, kinds: set[str]) -> Any:
    """A value as it was written. Its kind is noted, for Spark to restore the type if the whole column agrees."""
    if value is ABSENT:
        return None
    if type(value) is int:
        kinds.add("long" if abs(value) <= 2**53 else "wide long" if -(2**63) <= value < 2**63 else "string")
        return str(value)
    if isinstance(value, bool):
        kinds.add("boolean")
        return as_json(value)
    if isinstance(value, Number):
        kinds.add("double" if _fits_double(value) else "string")
    else:
        kinds.add("void" if value is None else "terms" if isinstance(value, list) else "string")
    return value


def _fits_double(number: str) -> bool:
    """Whether a double has all of a number's digits, printed as briefly as can be or with C's 17 digits."""
    nearest = float(number)
    if repr(nearest) == number:
        return True
    try:
        return Decimal(number) in (Decimal(repr(nearest)), Decimal(f"{nearest:.17g}"))
    except ArithmeticError:  # Its exponent is beyond even a decimal's.
        return False


def type_of(kinds: set[str], keeps_digits: bool) -> str:
    """The SQL type that holds every value of these kinds exactly. A wide long is one that a double would round."""
    kinds = kinds - {"void"}
    if kinds == {"boolean"}:
        return "boolean"
    if kinds and kinds <= {"long", "wide long"}:
        return "long"
    return "double" if kinds and kinds <= {"long", "double"} and not keeps_digits else "string"
