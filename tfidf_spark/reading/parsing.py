"""In a task: parse files of a text format into rows of texts, and note what was met on the way."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from tfidf_spark.columns import find_name
from tfidf_spark.errors import InputError
from tfidf_spark.reading.delimited import read_delimited
from tfidf_spark.reading.json_records import Number, read_json
from tfidf_spark.reading.plain import read_plain
from tfidf_spark.reading.records import ABSENT, Item, Malformed, Names, Record, Request, decoded
from tfidf_spark.reading.sources import InputFile

READERS = {"csv": read_delimited, "tsv": read_delimited, "json": read_json, "text": read_plain, "lines": read_plain}

_BATCH_CHARACTERS = 4 << 20


@dataclass
class Findings:
    """What some files held besides their records."""

    kinds: list[set[str]]  # For each column, the SQL types of its values; none if no record has the column.
    dropped: Counter[str] = field(default_factory=Counter)
    names: list[str] = field(default_factory=list)
    records: int = 0
    textless: dict[str, list[str]] = field(default_factory=dict)  # The keys of JSON files that have no text.

    def to_json(self) -> str:
        return json.dumps([list(map(sorted, self.kinds)), self.dropped, self.names, self.records, self.textless])

    def add_json(self, text: str) -> None:
        kinds, dropped, names, records, textless = json.loads(text)
        self.kinds = [own | set(other) for own, other in zip(self.kinds, kinds, strict=True)]
        self.dropped += dropped
        self.names = self.names or names
        self.records += records
        self.textless |= textless


def row_names(request: Request) -> list[str]:
    """A record's row has `place` and values; a rejected one's `place` and `reason`; a task's last, `findings`."""
    return ["place", *(f"value{number}" for number in range(len(request.columns))), "reason", "findings"]


def parse_files(
    files: Iterable[tuple[InputFile, bytes | None]], request: Request, skips_bad: bool
) -> Iterator[pa.Table]:
    """Rows for these files, each given with its content or else read from the local disk."""
    findings, names = Findings([set() for _ in request.columns]), row_names(request)
    rows: list[list[str | None]] = []
    size = 0
    for file, content in files:
        for row in _rows(file, content, request, skips_bad, findings):
            rows.append(row)
            size += 100 + sum(map(len, filter(None, row)))
            if size > _BATCH_CHARACTERS:
                yield _table(rows, names)
                rows, size = [], 0
    rows.append([*[None] * (len(names) - 1), findings.to_json()])
    yield _table(rows, names)


def _table(rows: list[list[str | None]], names: list[str]) -> pa.Table:
    return pa.table([pa.array(values, pa.string()) for values in zip(*rows, strict=True)], names)


def read_items(file: InputFile, content: bytes | None, request: Request) -> Iterator[Item]:
    try:
        raw: IO[bytes] = Path(file.path).open("rb") if content is None else io.BytesIO(content)  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot read {file.name}: {error.strerror}. Every executor must be able to.") from None
    with raw, decoded(raw, file.name, request.encoding) as text:
        yield from READERS[request.format](text, file.name, request)


def _rows(
    file: InputFile, content: bytes | None, request: Request, skips_bad: bool, findings: Findings
) -> Iterator[list[str | None]]:
    inherited = [_partition_value(file, wanted) for wanted in request.columns]
    names: list[str] = []
    has_text = False
    is_untyped = request.format in ("csv", "tsv")
    for item in read_items(file, content, request):
        if isinstance(item, Record):
            findings.records += 1
            has_text = has_text or any(value is not ABSENT for value in item.values[1 : 1 + request.texts])
            row: list[str | None] = [f"{file.name}:{item.number}"]
            for place, value in enumerate(item.values):
                if value is ABSENT:
                    value = inherited[place]
                elif is_untyped and not 0 < place <= request.texts and not value.strip():
                    value = None
                row.append(_as_text(value, findings.kinds[place]))
            yield [*row, None, None]
        elif isinstance(item, Malformed):
            where = f"{file.name}, {item.position}"
            if not skips_bad:
                raise InputError(f"{where}: {item.reason}. Mend the record, or set it aside with --on-bad-row skip.")
            findings.dropped["malformed records"] += 1
            yield [where, *[None] * len(request.columns), item.reason, None]
        elif isinstance(item, Names):
            names = [*item.names, *file.partition]
        else:
            findings.dropped[item.reason] += 1
    if has_text or request.format != "json":
        findings.names = findings.names or names
    elif names:
        findings.textless[file.name] = names


def is_plain_integer(text: str) -> bool:
    """Whether a text reads back the same from a 64-bit integer: `7` does, `007` does not."""
    return bool(re.fullmatch("0|-?[1-9][0-9]{0,17}", text))


def _partition_value(file: InputFile, wanted: str) -> Any:
    if (key := find_name(wanted, file.partition)) is None:
        return ABSENT
    value = file.partition[key]
    return int(value) if value and is_plain_integer(value) else value


def _as_text(value: Any, kinds: set[str]) -> str | None:
    """A value as it was written. Its type is noted, for Spark to restore if the whole column agrees."""
    if value is ABSENT:
        return None
    if value is None:
        kinds.add("void")
        return None
    if isinstance(value, str):
        kinds.add("double" if isinstance(value, Number) else "string")
        return value
    is_long = isinstance(value, int) and -(2**63) <= value < 2**63
    kinds.add("boolean" if isinstance(value, bool) else "long" if is_long else "string")
    return json.dumps(value)
