"""Each document's weightiest terms."""

from operator import itemgetter

import numpy as np
import pyarrow as pa
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, Blocks
from tfidf_spark.dataflow.frames import schema_of, types_of
from tfidf_spark.dataflow.lookup import join_back
from tfidf_spark.kernels.arrays import from_lists, per_entry, positions_in_rows
from tfidf_spark.stages.vocabulary import Vocabulary


def top_terms(vectors: Blocks, vocabulary: Vocabulary, most: int, task_memory: int) -> Blocks:
    """id, rank, term, weight. Of equal weights, the term with the smaller index comes first."""

    def weightiest(table: pa.Table) -> pa.Table:
        (offsets, indices), (_, weights) = from_lists(table["indices"]), from_lists(table["values"])
        rows, ranks = per_entry(np.arange(len(table)), offsets), positions_in_rows(offsets) + 1
        chosen = np.lexsort((-weights, rows))[ranks <= most]
        ids, places = table["id"].take(rows[chosen]), ranks[ranks <= most].astype(np.int32)
        return pa.table({"id": ids, "rank": places, "index": indices[chosen], "weight": weights[chosen]})

    def named(block: Block, known: pa.Table) -> Block:
        """Vectors may have terms past the model's own, which it cannot name."""
        return Block(block.table.set_column(2, "term", known["term"]).filter(known["term"].is_valid()))

    columns = {"rank": T.IntegerType(), "term": T.StringType(), "weight": T.DoubleType()}
    schema = schema_of(**types_of(vectors.schema, "id"), **columns)
    entries = vectors.map_tables(weightiest)
    return join_back(entries, itemgetter("index"), vocabulary.blocks, "index", named, schema, task_memory)
