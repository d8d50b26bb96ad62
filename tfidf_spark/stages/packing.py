"""Vectors with `indices` and `values` as bytes. Spark moves those by the row, and lists by the number."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.errors import InputError, listed
from tfidf_spark.kernels.arrays import Array, from_lists, offsets_of, pack, to_lists, unpack
from tfidf_spark.stages.folders import Folder
from tfidf_spark.stages.frames import Batches, map_tables, schema_of, totals, types_of

VECTOR: dict[str, T.DataType] = {"indices": T.ArrayType(T.IntegerType()), "values": T.ArrayType(T.DoubleType())}
PACKED_VECTOR: dict[str, T.DataType] = dict.fromkeys(VECTOR, T.BinaryType())

_WEIGHT_RANGE = (1e-50, 1e50)  # Squares and their sums stay far from a float's limits.


@dataclass(frozen=True)
class Packed:
    """What the search reads: id, perhaps group, and packed vectors, none of them empty."""

    frame: DataFrame
    rows: int
    entries: int
    folder: Folder | None = None  # Set if tasks can read the same rows themselves.

    @classmethod
    def of(cls, kept: DataFrame, folder: Folder | None = None) -> "Packed":
        """Measure rows that are kept in this form."""
        return cls(kept, **totals(kept, rows=F.count("*"), entries=F.sum(packed_length())), folder=folder)


def searchable(table: pa.Table) -> pa.Table:
    """Rows from a folder as the search reads them: packed, and without the empty ones."""
    if not pa.types.is_binary(table["indices"].type):
        table = _with_vector(table, *(pack(*from_lists(table[name])) for name in VECTOR))
    has_terms = pc.greater(pc.binary_length(table["indices"]), 0)
    return table if pc.all(has_terms).as_py() else table.filter(has_terms)


def packed_length() -> Column:
    """How many terms a packed vector has."""
    return F.shiftright(F.octet_length("indices"), 2)


def pack_vectors(vectors: DataFrame) -> DataFrame:
    """Check and pack the vectors of a frame. Its other columns stay."""

    def packed(batches: Batches) -> Iterator[pa.Table]:
        for batch in batches:
            offsets, terms, weights = _checked(batch)
            yield _with_vector(pa.table(batch), pack(offsets, terms), pack(offsets, weights))

    casts = {name: F.col(name).cast(kind) for name, kind in VECTOR.items()}
    typed = vectors if types_of(vectors, *VECTOR) == VECTOR else vectors.withColumns(casts)
    return map_tables(typed, packed, with_types(typed, PACKED_VECTOR))


def unpack_vectors(packed: DataFrame) -> DataFrame:
    """Packed vectors as they are published."""
    return map_tables(
        packed, lambda batches: (with_lists(pa.table(batch)) for batch in batches), with_types(packed, VECTOR)
    )


def with_lists(table: pa.Table) -> pa.Table:
    """The same for a table."""
    lists = to_lists(*unpack(table["indices"], np.int32)), to_lists(*unpack(table["values"], np.float64))
    return _with_vector(table, *lists)


def with_types(frame: DataFrame, types: dict[str, T.DataType]) -> T.StructType:
    """A frame's schema, with other types for some columns."""
    return schema_of(**types_of(frame, *frame.columns) | types)


def _with_vector(table: pa.Table, indices: pa.Array, values: pa.Array) -> pa.Table:
    for name, array in zip(VECTOR, (indices, values), strict=True):
        table = table.set_column(table.column_names.index(name), name, array)
    return table


def _checked(batch: pa.RecordBatch) -> tuple[Array, Array, Array]:
    """A batch's vectors without stored zeros. The kernels rely on all that is checked here."""
    (offsets, terms), (ends, weights) = from_lists(batch["indices"]), from_lists(batch["values"])
    is_bad = (offsets != ends)[1:] | batch["id"].is_null().to_numpy(zero_copy_only=False)
    if not is_bad.any():
        ascends = np.append(True, terms[1:] > terms[:-1])[: len(terms)]
        ascends[offsets[:-1][np.diff(offsets) > 0]] = True
        in_range = ((weights >= _WEIGHT_RANGE[0]) & (weights <= _WEIGHT_RANGE[1])) | (weights == 0)
        is_bad[np.searchsorted(offsets, np.flatnonzero(~(ascends & in_range & (terms >= 0))), "right") - 1] = True
    if is_bad.any():
        raise InputError(
            f"The vector of {listed([batch['id'][int(is_bad.argmax())].as_py()])} is malformed. It needs an id, "
            "ascending indices from 0, and as many values, each 0 or from 1e-50 to 1e50."
        )
    if weights.all():
        return offsets, terms, weights
    return offsets_of(weights > 0)[offsets], terms[weights > 0], weights[weights > 0]
