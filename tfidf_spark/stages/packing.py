"""Vectors in the form that the search reads: checked, with their arrays as bytes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.errors import InputError, listed
from tfidf_spark.kernels.arrays import Array, from_lists, offsets_of, pack
from tfidf_spark.stages.frames import Batches, keep, map_tables, schema_of, totals, types_of

_WEIGHT_RANGE = (1e-50, 1e50)  # Squares and their sums stay far from a float's limits.


@dataclass(frozen=True)
class Packed:
    """Non-empty vectors, kept as id, group (if any), floor (if any), length, terms and weights."""

    frame: DataFrame
    rows: int
    entries: int

    @classmethod
    def of(cls, frame: DataFrame) -> "Packed":
        """Keep and measure rows that are in this form."""
        kept = keep(frame)
        return cls(kept, **totals(kept, rows=F.count("*"), entries=F.sum("length")))


def pack_vectors(vectors: DataFrame) -> Packed:
    """Check and pack id, indices and values, with a `group` if there is one."""
    passed = types_of(vectors, "id", "group")

    def packed(batches: Batches) -> Iterator[pa.Table]:
        for batch in batches:
            offsets, terms, weights = _checked(batch)
            table = (
                pa.table(batch)
                .select(list(passed))
                .append_column("length", [np.diff(offsets).astype(np.int32)])
            )
            table = table.append_column("terms", pack(offsets, terms)).append_column(
                "weights", pack(offsets, weights)
            )
            yield table.filter(np.diff(offsets) > 0)

    schema = schema_of(**passed, length=T.IntegerType(), terms=T.BinaryType(), weights=T.BinaryType())
    typed = vectors.select(
        *passed, F.col("indices").cast("array<int>"), F.col("values").cast("array<double>")
    )
    return Packed.of(map_tables(typed, packed, schema))


def _checked(batch: pa.RecordBatch) -> tuple[Array, Array, Array]:
    """A batch's vectors without stored zeros. The kernels rely on all that is checked here."""
    (offsets, terms), (ends, weights) = from_lists(batch["indices"]), from_lists(batch["values"])
    is_bad = (offsets != ends)[1:] | batch["id"].is_null().to_numpy(zero_copy_only=False)
    if not is_bad.any():
        ascends = np.append(True, terms[1:] > terms[:-1])[: len(terms)]
        ascends[offsets[:-1][np.diff(offsets) > 0]] = True
        in_range = ((weights >= _WEIGHT_RANGE[0]) & (weights <= _WEIGHT_RANGE[1])) | (weights == 0)
        is_bad[
            np.searchsorted(offsets, np.flatnonzero(~(ascends & in_range & (terms >= 0))), "right") - 1
        ] = True
    if is_bad.any():
        raise InputError(
            f"The vector of {listed([batch['id'][int(is_bad.argmax())].as_py()])} is malformed. It needs an id, "
            "ascending indices from 0, and as many values, each 0 or from 1e-50 to 1e50."
        )
    if weights.all():
        return offsets, terms, weights
    return offsets_of(weights > 0)[offsets], terms[weights > 0], weights[weights > 0]
