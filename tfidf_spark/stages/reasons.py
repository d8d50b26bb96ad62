"""The terms that pairs share, by name where the search gave their indices."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.kernels.arrays import offsets_of, to_lists, whole
from tfidf_spark.stages.frames import Batches, collected, map_tables, schema_of
from tfidf_spark.stages.packing import with_types
from tfidf_spark.stages.vocabulary import Vocabulary

_NAMED = T.ArrayType(schema_of(term=T.StringType(), contribution=T.DoubleType()))


def with_named_terms(pairs: DataFrame, vocabulary: Vocabulary, task_memory: int) -> DataFrame:
    """Pairs whose shared_terms are (term, contribution). A join takes each list apart, so it is the last resort."""
    names = vocabulary.frame.select("index", "term")
    return _named_in_tasks(pairs, names) if vocabulary.is_small(task_memory) else _named_by_join(pairs, names)


def _named_in_tasks(pairs: DataFrame, names: DataFrame) -> DataFrame:
    terms = whole(collected(names).sort_by("index")["term"])

    def named(batches: Batches) -> Iterator[pa.Table]:
        for batch in batches:
            lists = batch["shared_terms"]
            indices, parts = lists.flatten().flatten()
            known = pc.if_else(pc.less(indices, len(terms)), indices, None)  # Vectors may have more than the model.
            entries = pa.StructArray.from_arrays([terms.take(known), parts], ["term", "contribution"])
            lists = to_lists(offsets_of(lists.value_lengths().to_numpy()), entries)
            yield pa.table(batch).set_column(batch.schema.get_field_index("shared_terms"), "shared_terms", lists)

    return map_tables(pairs, named, with_types(pairs, {"shared_terms": _NAMED}))


def _named_by_join(pairs: DataFrame, names: DataFrame) -> DataFrame:
    keys = ["id", "neighbor_id", "rank", "score"]
    entries = pairs.select(*keys, F.posexplode_outer("shared_terms").alias("place", "entry"))
    named = entries.select(*keys, "place", "entry.*").join(names.hint("merge"), "index", "left")
    entry = F.when(F.col("place").isNotNull(), F.struct("place", "term", "contribution"))
    in_order = F.transform(F.sort_array(F.collect_list(entry)), lambda each: each.dropFields("place"))
    return named.groupBy(*keys).agg(in_order.alias("shared_terms"))
