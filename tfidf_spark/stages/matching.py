"""One-to-one matches: from the best pair to the worst, a pair is kept if both its documents are still free.

Each choice can depend on the one before it, as in a chain of falling scores, so parallel rounds might need one round
for each pair. Instead the cluster does all the work but the choice itself: it numbers the documents, sorts the pairs
and reduces each to two numbers. Those stream through one task, which holds a bit for each document.
"""

from operator import itemgetter

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, Blocks, Materialized, to_blocks
from tfidf_spark.dataflow.lookup import join_back
from tfidf_spark.dataflow.shuffle import shuffled, tables_of
from tfidf_spark.kernels.matching import matched


def one_to_one(pairs: Blocks, corpora: list[Materialized], best_first: Column, task_memory: int) -> Blocks:
    """The pairs that are kept, as they were. Ties go by id, and then by neighbor_id."""
    names, (lefts, rights) = pairs.schema.names, (each.rows for each in corpora)
    numbered = _with_numbers(pairs, "id", corpora[0], "left", task_memory)
    numbered = _with_numbers(numbered, "neighbor_id", corpora[1], "right", task_memory).materialize()
    ends = numbered.to_rows("score", "id", "neighbor_id", "left", "right")
    in_order = to_blocks(ends.orderBy(best_first, "id", "neighbor_id").select("left", "right"))
    # The shuffle keeps the order in which the blocks were made, which is that of the sort.
    kept = shuffled([in_order], 1).map(lambda blocks: map(Block, matched(tables_of(blocks), lefts, rights)))

    def chosen(block: Block, matches: pa.Table) -> Block:
        return Block(block.table.filter(pc.equal(block.table["right"], matches["right"])).select(names))

    return join_back(numbered, itemgetter("left"), kept.materialize(), "left", chosen, pairs.schema, task_memory)


def _with_numbers(pairs: Blocks, key: str, documents: Materialized, name: str, task_memory: int) -> Blocks:
    """Pairs with one more column: the place, among these documents, of the one that `key` names."""

    def joined(block: Block, matches: pa.Table) -> Block:
        return Block(block.table.append_column(name, matches[name]))

    places = documents.with_row_numbers(name, "id")
    schema = T.StructType([*pairs.schema, places.schema[name]])
    return join_back(pairs, itemgetter(key), places, "id", joined, schema, task_memory)
