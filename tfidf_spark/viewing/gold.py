"""GOLD, a user's file of true pairs, and its values as the ids of a run."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tfidf_spark.columns import find_name, simplified
from tfidf_spark.errors import InputError, listed
from tfidf_spark.output.stored import data_files
from tfidf_spark.reading.csv_header import HEADER_LINES, SEPARATORS, as_names, csv_reader
from tfidf_spark.reading.decoding import decoded, without_nul
from tfidf_spark.reading.delimited import read_delimited
from tfidf_spark.reading.records import ABSENT, Malformed, Names, Record, Request
from tfidf_spark.storage import locate

ENDS = ("id", "neighbor_id")


@dataclass(frozen=True)
class Gold:
    """The two ends of each row, as the file has them."""

    ends: list[pa.Array]
    names: list[str]  # These are the columns that the ends came from.
    other_names: list[str]

    @property
    def is_named(self) -> bool:
        """Whether the file says which column is which."""
        return tuple(map(simplified, self.names)) == ENDS


def read_gold(location: str, encoding: str) -> Gold:
    """A CSV or Parquet file, or a folder of them such as Spark writes."""
    storage, path = locate(location)
    if (found := storage.status(path)) is None:
        raise InputError(f"GOLD {location} does not exist. Check the path.")
    parts = []
    for entry in data_files(storage, path) if found.is_folder else [found]:
        try:
            with storage.open(entry.path) as file:
                is_parquet = file.read(4) == b"PAR1"
                file.seek(0)
                if entry.size:
                    parts.append(_parquet(file, entry.path) if is_parquet else _csv(file, entry.path, encoding))
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"Cannot read {entry.path}: {error}. Name a whole CSV or Parquet file.") from None
    if not any(len(part.ends[0]) for part in parts):
        raise InputError(f"GOLD {location} has no pair. Give it a row for each, under the columns id and neighbor_id.")
    if len({(*part.names, *(end.type for end in part.ends)) for part in parts}) > 1:
        raise InputError(f"The files in {location} differ in their columns. Name one file.")
    ends = [pa.concat_arrays([part.ends[side] for part in parts]) for side in (0, 1)]
    return Gold(ends, parts[0].names, parts[0].other_names)


def _end_names(names: list[str], file: str) -> list[str]:
    """The columns id and neighbor_id, or else the only two that there are."""
    first, second = (find_name(end, names, file) for end in ENDS)
    if first and second:
        return [first, second]
    if len(set(names)) == len(names) == 2:
        return names[::-1] if first == names[1] or second == names[0] else names
    raise InputError(
        f"{file} has the columns {listed(names)}. Give a CSV or Parquet file with the columns id and neighbor_id."
    )


def _parquet(content: IO[bytes], file: str) -> Gold:
    stored = pq.ParquetFile(content)
    names = _end_names(stored.schema_arrow.names, file)
    table = stored.read(names)
    ends = [table[name].combine_chunks() for name in names]
    ends = [end.dictionary_decode() if pa.types.is_dictionary(end.type) else end for end in ends]
    # A run has such ids as text.
    ends = [
        pa.array([each and str(each) for each in end.to_pylist()]) if end.type == pa.uuid() else end for end in ends
    ]
    return Gold(ends, names, [name for name in stored.schema_arrow.names if name not in names])


def _csv(content: IO[bytes], file: str, encoding: str) -> Gold:
    header: list[str] = []
    rows = []
    with decoded(content, file, encoding) as text:
        start = list(islice(text, HEADER_LINES))
        names = _end_names(_likely_header(start, file), file)
        request = Request(tuple(names), texts=1, format="csv", quote='"')
        for item in read_delimited(chain(start, text), file, request):  # type: ignore[arg-type]
            if isinstance(item, Malformed):
                raise InputError(f"{file}, {item.position}: {item.reason.split(';')[0]}. Mend that line.")
            if isinstance(item, Names):
                header = [name for name in item.names if name.strip()]
            elif isinstance(item, Record):
                rows.append([None if value is ABSENT else value or None for value in item.values])
    others = [name for name in header if simplified(name) not in map(simplified, names)]
    return Gold([pa.array([row[side] for row in rows], pa.string()) for side in (0, 1)], names, others)


def _likely_header(lines: list[str], file: str) -> list[str]:
    """The names in the first row that has `neighbor_id`, or else in the first that has several."""
    plain = Request((), texts=0, format="csv", quote="")
    cut = (row for line in lines for each in SEPARATORS for row in csv_reader([without_nul(line, file)], each, plain))
    rows = [row for cells in cut if len(row := [name for cell in cells if (name := cell.strip().strip('"'))]) > 1]
    return next(
        (row for row in rows if ENDS[1] in as_names(row)), rows[0] if rows else [line.strip() for line in lines[:1]]
    )


def as_ids(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Values as ids of a type, with a null for each that can be none. Where ids are text, `007` is not `7`."""
    if values.type == kind:
        return values
    try:
        if pa.types.is_floating(values.type) and pc.all(pc.equal(values, pc.floor(values))).as_py():
            values = values.cast(pa.int64())  # A column of whole numbers with a gap in it becomes floats in pandas.
        texts = values.cast(pa.string())
    except pa.ArrowException:
        return pa.nulls(len(values), kind)
    if pa.types.is_string(kind) or pa.types.is_binary(kind):
        return texts.cast(kind)
    texts = pc.utf8_trim_whitespace(texts)
    if pa.types.is_integer(kind):
        texts = pc.struct_field(pc.extract_regex(texts, r"^\+?(?P<whole>-?[0-9]+)(?:\.0*)?$"), "whole")
    return _parsed(texts, kind)


def _parsed(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """One bad value fails a whole cast, so halve the values until it stands alone."""
    # A time with no offset is in UTC, as a run's are.
    for step in [pa.timestamp("us"), pa.timestamp("us", "UTC")] if pa.types.is_timestamp(kind) else [kind]:
        with suppress(pa.ArrowException):
            return texts.cast(step).cast(kind)
    if (half := len(texts) // 2) == 0:
        return pa.nulls(len(texts), kind)
    return pa.concat_arrays([_parsed(texts[:half], kind), _parsed(texts[half:], kind)])
