"""Each document's weightiest terms."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from tfidf_spark.kernels.arrays import from_lists, per_entry, positions_in_rows
from tfidf_spark.stages.frames import Batches, map_tables, schema_of, types_of
from tfidf_spark.stages.vocabulary import Vocabulary


def top_terms(vectors: DataFrame, vocabulary: Vocabulary, most: int, task_memory: int) -> DataFrame:
    """id, rank, term, weight. Of equal weights, the term with the smaller index comes first."""

    def weightiest(batches: Batches) -> Iterator[pa.Table]:
        for batch in batches:
            (offsets, indices), (_, weights) = from_lists(batch["indices"]), from_lists(batch["values"])
            rows, ranks = per_entry(np.arange(len(batch)), offsets), positions_in_rows(offsets) + 1
            chosen = np.lexsort((-weights, rows))[ranks <= most]
            ids, places = batch["id"].take(rows[chosen]), ranks[ranks <= most].astype(np.int32)
            yield pa.table({"id": ids, "rank": places, "index": indices[chosen], "weight": weights[chosen]})

    schema = schema_of(**types_of(vectors, "id"), rank=T.IntegerType(), index=T.IntegerType(), weight=T.DoubleType())
    entries = map_tables(vectors.select("id", "indices", "values"), weightiest, schema)
    named = entries.join(vocabulary.for_join(task_memory, "index", "term"), "index", "inner")
    return named.select("id", "rank", "term", "weight")
