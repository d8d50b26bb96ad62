"""The check that ids are unique."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfidf_spark.dataflow.blocks import Block, Materialized
from tfidf_spark.dataflow.frames import pieces, schema_of, types_of
from tfidf_spark.dataflow.shuffle import hashed, map_buckets, shuffled, tables_of
from tfidf_spark.errors import InputError, listed
from tfidf_spark.kernels.arrays import concatenated

_BYTES_PER_ID = 256  # This allows for a long id, and for its place in a hash table.
_NAMED = 5


def require_distinct_ids(documents: Materialized, task_memory: int) -> None:
    """Stop at ids that stand more than once."""
    buckets = pieces(documents.rows * _BYTES_PER_ID, task_memory)

    def dealt(blocks: Iterator[Block]) -> Iterator[Block]:
        # `take` copies the ids, so that the rest of their block is freed.
        ids = (table.select(["id"]).take(np.arange(len(table))) for table in tables_of(blocks))
        return hashed(ids, "id", buckets, task_memory)

    def repeats(_: int, blocks: Iterator[Block]) -> Iterator[Block]:
        ids, counts = pc.value_counts(concatenated(tables_of(blocks))["id"]).flatten()
        yield Block(pa.table({"id": ids.filter(pc.greater(counts, 1)).sort()[:_NAMED]}))

    schema = schema_of(**types_of(documents.schema, "id"))
    if repeated := map_buckets(shuffled([documents.map(dealt, schema)], buckets), repeats).collect():
        raise InputError(
            f"Ids must be unique, and these are repeated: {listed(repeated.sort_by('id')['id'][:_NAMED].to_pylist())}. "
            "Remove the repeats, or name another --id-column."
        )
