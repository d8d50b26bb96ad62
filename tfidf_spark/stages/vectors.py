"""Join idf back to the counts, and weigh them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from tfidf_spark.kernels.arrays import by_key, matrix_of, pack, unpack
from tfidf_spark.kernels.weights import Weighting, weigh
from tfidf_spark.settings import Settings
from tfidf_spark.stages.counts import Counts
from tfidf_spark.stages.frames import Batches, cores_of, map_tables, schema_of, tasks_for, types_of
from tfidf_spark.stages.packing import PACKED_VECTOR
from tfidf_spark.stages.vocabulary import Vocabulary

_ENTRIES_PER_FILE = (1 << 20, 12 << 20)  # The least worth a task, and the most: some 10 to 120 MB of Parquet.


def weigh_counts(counts: Counts, vocabulary: Vocabulary, settings: Settings) -> DataFrame:
    """id, the packed indices and values, and the kept columns."""
    idf = vocabulary.for_join(settings.task_memory, "term", "index", "idf")
    slots = counts.dictionaries.join(idf, "term", "left").select("batch", "slot", "index", "idf")
    batches = counts.rows.unionByName(slots, allowMissingColumns=True)
    files = vector_files(counts.entries, counts.documents, batches.sparkSession)
    together = batches.repartition(files, "batch").sortWithinPartitions("batch")

    weighting, mean_length = settings.formulas, vocabulary.mean_length

    def weighed(stream: Batches) -> Iterator[pa.Table]:
        for batch in by_key(stream, "batch"):
            yield _weighed(pa.Table.from_batches(batch), weighting, mean_length)

    struct = types_of(together, "kept").get("kept")
    kept = {field.name: field.dataType for field in struct} if isinstance(struct, T.StructType) else {}
    schema = schema_of(**types_of(together, "id"), **PACKED_VECTOR, **kept)
    return map_tables(together, weighed, schema)


def vector_files(entries: int, documents: int, spark: SparkSession) -> int:
    """How many partitions, and so files, such vectors are best cut into."""
    return tasks_for(entries + 4 * documents, *_ENTRIES_PER_FILE, 3 * cores_of(spark))


def _weighed(table: pa.Table, weighting: Weighting, mean_length: float) -> pa.Table:
    documents = table.filter(table["id"].is_valid())
    dictionary = table.select(["slot", "index", "idf"]).filter(table["slot"].is_valid()).sort_by("slot")
    offsets, slots = unpack(documents["slots"], np.int32)
    if slots.max(initial=-1) + 1 != len(dictionary):
        raise RuntimeError("A batch of counts and its dictionary come from different attempts. Run the job again.")
    counts = matrix_of(offsets, slots, unpack(documents["counts"], np.uint32)[1], len(dictionary))
    indices, idf = dictionary["index"].fill_null(-1).to_numpy(), dictionary["idf"].fill_null(0).to_numpy()
    vectors = weigh(weighting, counts, indices, idf, mean_length)
    ends, terms = vectors.indptr, vectors.indices.astype(np.int32, copy=False)
    columns = {"id": documents["id"], "indices": pack(ends, terms), "values": pack(ends, vectors.data)}
    if "kept" in table.column_names:
        columns |= {
            field.name: values for field, values in zip(table["kept"].type, documents["kept"].flatten(), strict=True)
        }
    return pa.table(columns)
