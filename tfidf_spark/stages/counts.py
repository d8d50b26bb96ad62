"""Term counts for each document, packed so that Spark handles a row per document and not per token.

Documents are counted in batches. A batch has its own small dictionary of terms, and its documents' counts
refer to slots in that dictionary. One kept table holds both kinds of row.
"""

import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.kernels.arrays import Matrix, pack, to_lists, unpack
from tfidf_spark.kernels.text.analyzer import Analyzer
from tfidf_spark.stages.documents import text_batches, valid_texts
from tfidf_spark.stages.frames import Batches, keep, map_tables, schema_of, totals, types_of

_TALLIES = ("documents", "null_texts", "without_terms", "tokens", "entries", "dictionary_rows")
_ENTRY = schema_of(term=T.StringType(), df=T.LongType(), cf=T.LongType())


@dataclass(frozen=True)
class Counts:
    """The packed counts of a corpus, and its size."""

    packed: DataFrame
    documents: int
    null_texts: int
    without_terms: int  # Null texts included.
    tokens: int
    entries: int  # Distinct terms, summed over documents.
    dictionary_rows: int

    @property
    def rows(self) -> DataFrame:
        """batch, id, kept (if any), slots, counts: one row for each document."""
        return self.packed.where(F.col("id").isNotNull()).drop("dictionary", "tallies")

    @property
    def dictionaries(self) -> DataFrame:
        """batch, slot, term, df, cf: one row for each distinct term of a batch."""
        entries = self.packed.select("batch", F.posexplode("dictionary").alias("slot", "entry"))
        return entries.select("batch", "slot", "entry.*")

    def plain(self) -> DataFrame:
        """id, term, count: the same counts, unpacked."""

        def unpacked(batches: Batches) -> Iterator[pa.Table]:
            for batch in batches:
                offsets, slots = unpack(batch["slots"], np.int32)
                rows = pa.table(batch).select(["batch", "id"]).take(np.repeat(np.arange(len(batch)), np.diff(offsets)))
                counts = unpack(batch["counts"], np.uint32)[1].astype(np.int64)
                yield rows.append_column("slot", [slots]).append_column("count", [counts])

        schema = schema_of(**types_of(self.packed, "batch", "id"), slot=T.IntegerType(), count=T.LongType())
        entries = map_tables(self.rows, unpacked, schema)
        return entries.join(self.dictionaries, ["batch", "slot"], "inner").select("id", "term", "count")


def count_terms(documents: DataFrame, analyzer: Analyzer, task_memory: int) -> Counts:
    """Count each document's terms."""

    def counted(batches: Batches) -> Iterator[tuple[pa.Table, Matrix, pa.Array]]:
        for table in text_batches(batches, analyzer, task_memory):
            yield table, *analyzer.count(valid_texts(table))

    return pack_counts(documents, counted)


def pack_counts(source: DataFrame, counted: Callable[[Batches], Iterator[tuple[pa.Table, Matrix, pa.Array]]]) -> Counts:
    """Keep what a counter gives for each batch: the rows (id, perhaps text and kept), counts and terms."""

    def packed(batches: Batches) -> Iterator[pa.Table]:
        for rows, counts, terms in counted(batches):
            yield _packed_batch(rows, counts, terms)

    schema = schema_of(
        batch=T.LongType(),
        **types_of(source, "id", "kept"),
        slots=T.BinaryType(),
        counts=T.BinaryType(),
        dictionary=T.ArrayType(_ENTRY),
        tallies=T.ArrayType(T.LongType()),
    )
    kept = keep(map_tables(source, packed, schema))
    return Counts(kept, **totals(kept, **{name: F.sum(F.col("tallies")[i]) for i, name in enumerate(_TALLIES)}))


def _packed_batch(rows: pa.Table, counts: Matrix, terms: pa.Array) -> pa.Table:
    slots = counts.indices.astype(np.intp)
    df = np.bincount(slots, minlength=len(terms))
    cf = np.bincount(slots, counts.data, len(terms)).astype(np.int64)
    nulls = rows["text"].null_count if "text" in rows.column_names else 0
    tallies = [len(rows), nulls, int((np.diff(counts.indptr) == 0).sum()), int(cf.sum()), counts.nnz, len(terms)]
    documents = {name: rows[name] for name in ("id", "kept") if name in rows.column_names}
    documents["slots"] = pack(counts.indptr, counts.indices.astype(np.int32, copy=False))
    documents["counts"] = pack(counts.indptr, pa.array(counts.data).cast(pa.uint32()).to_numpy())
    entries = pa.StructArray.from_arrays([terms, df, cf], _ENTRY.names)
    summary = pa.table({"dictionary": to_lists(np.array([0, len(terms)]), entries), "tallies": [tallies]})
    # The summary row has no id, whatever the source's schema says of nulls.
    table = pa.concat_tables([pa.table(documents), summary], promote_options="default")
    return table.add_column(0, "batch", [np.full(len(table), secrets.randbits(63))])
