"""df by term, pruning, numbering and idf."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import accumulate

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from tfidf_spark.errors import InputError
from tfidf_spark.kernels.arrays import Array
from tfidf_spark.kernels.weights import idf_of, idf_of_unseen
from tfidf_spark.settings import Settings
from tfidf_spark.stages.counts import Counts
from tfidf_spark.stages.frames import Batches, keep, map_tables, pieces, schema_of, totals, types_of, union_of

SCHEMA = schema_of(index=T.IntegerType(), term=T.StringType(), df=T.LongType(), cf=T.LongType(), idf=T.DoubleType())

_BYTES_PER_TERM = 64  # In Spark's hash table, besides the term's own.
_PARTITION_SHIFT = 33  # monotonically_increasing_id has the partition above this bit, and the row below.


@dataclass(frozen=True)
class Vocabulary:
    """A model's terms, and the statistics of the corpus that it was fitted on."""

    frame: DataFrame  # index, term, df, cf, idf
    pruned: DataFrame | None  # term
    terms: int
    term_bytes: int
    documents: int
    mean_length: float

    def is_small(self, task_memory: int) -> bool:
        """Whether every task can have a copy."""
        return self.term_bytes + _BYTES_PER_TERM * self.terms <= task_memory // 16

    def for_join(self, task_memory: int, *columns: str) -> DataFrame:
        """These columns, to be broadcast if they are small enough, and else joined by a shuffle."""
        return self.frame.select(*columns).hint("broadcast" if self.is_small(task_memory) else "merge")


def document_frequencies(corpora: Sequence[Counts]) -> DataFrame:
    """term, df, cf: the batches' dictionaries, aggregated by term."""
    dictionaries = union_of(counts.dictionaries for counts in corpora)
    return dictionaries.groupBy("term").agg(F.sum("df").alias("df"), F.sum("cf").alias("cf"))


def fit_vocabulary(frequencies: DataFrame, corpora: Sequence[Counts], settings: Settings) -> Vocabulary:
    """Prune the terms, number them by df and then by spelling, and give each its idf."""
    documents, tokens = sum(counts.documents for counts in corpora), sum(counts.tokens for counts in corpora)
    if not documents:
        raise no_documents(settings)
    if not tokens:
        raise InputError(
            f"None of the {documents:,} documents has a term. Check --text-column and the options for terms."
        )
    least = _as_count(settings.min_df, documents, math.ceil, 1)
    most = _as_count(settings.max_df, documents, math.floor, documents)
    is_wanted = F.col("df").between(least, most)
    rows = sum(counts.dictionary_rows for counts in corpora)
    idf = _idf_formula(frequencies, settings, documents)
    frame, terms, term_bytes = _numbered(frequencies.where(is_wanted), idf, 0, rows, settings)
    if not terms:
        raise InputError(
            f"No term is left: with {documents:,} documents, a term must be in at least {least:,} (--min-df) "
            f"and at most {most:,} (--max-df). Lower --min-df or raise --max-df."
        )
    pruned = [frequencies.where(~is_wanted).select("term")] if (least, most) != (1, documents) else []
    if settings.max_features and settings.max_features < terms:
        terms = settings.max_features
        pruned.append(frame.where(F.col("index") >= terms).select("term"))
        frame = frame.where(F.col("index") < terms)
    dropped = union_of(pruned) if pruned else None
    return Vocabulary(frame, dropped, terms, term_bytes, documents, tokens / documents)


def with_new_terms(
    model: Vocabulary, frequencies: DataFrame, corpora: Sequence[Counts], settings: Settings
) -> tuple[Vocabulary, int]:
    """A model with the terms that it never saw appended, at the idf of df 1, and how often those occur."""
    seen = model.frame.select("term")
    seen = seen if model.pruned is None else seen.union(model.pruned)
    idf = idf_of_unseen(settings.formulas, model.documents)
    new_terms = frequencies.join(seen, "term", "left_anti")
    rows = sum(counts.dictionary_rows for counts in corpora)
    frame, terms, term_bytes = _numbered(new_terms, lambda df, _: np.full(len(df), idf), model.terms, rows, settings)
    grown = replace(
        model, frame=model.frame.union(frame), terms=model.terms + terms, term_bytes=model.term_bytes + term_bytes
    )
    return grown, totals(frame, cf=F.sum("cf"))["cf"]


def no_documents(settings: Settings) -> InputError:
    remedy = "No row meets --where; loosen it." if settings.where else "Check that it is the input you meant."
    return InputError(f"The input has no documents. {remedy}")


def _as_count(bound: int | str | None, documents: int, rounded: Callable[[Fraction], int], default: int) -> int:
    if isinstance(bound, str):  # In floats, 7% of 100 is above 7.
        return rounded(Fraction(bound.removesuffix("%")) * documents / 100)
    return default if bound is None else min(bound, 2**62)


def _idf_formula(frequencies: DataFrame, settings: Settings, documents: int) -> Callable[[Array, Array], Array]:
    if settings.weighting != "ppmi":
        weighting = settings.formulas
        return lambda df, cf: idf_of(weighting, documents, df, cf)
    power = 1.0 if settings.smoothing is None else settings.smoothing
    # Spark's sums of floats depend on the partitioning. There are few distinct counts, and fsum is exact.
    total = math.fsum(row["count"] * row["cf"] ** power for row in frequencies.groupBy("cf").count().collect())
    return lambda _, cf: total / cf.astype(np.float64) ** power


def _numbered(
    frequencies: DataFrame, idf: Callable[[Array, Array], Array], first: int, most_rows: int, settings: Settings
) -> tuple[DataFrame, int, int]:
    """Terms with index and idf, their number and their bytes. Each range of the order is sorted by itself."""

    def with_idf(batches: Batches) -> Iterator[pa.Table]:
        for batch in batches:
            yield pa.table(batch).append_column("idf", [idf(batch["df"].to_numpy(), batch["cf"].to_numpy())])

    order = [F.desc("df"), F.asc("term")]
    ranges = frequencies.repartitionByRange(pieces(most_rows, settings.task_memory // 256), *order)
    placed = ranges.sortWithinPartitions(*order).withColumn("place", F.monotonically_increasing_id())
    schema = schema_of(**types_of(placed, *placed.columns), idf=T.DoubleType())
    kept = keep(map_tables(placed, with_idf, schema))

    part = F.shiftright("place", _PARTITION_SHIFT).cast("int")
    sizes = kept.groupBy(part.alias("part")).agg(F.count("*").alias("rows"), F.sum(F.octet_length("term"))).collect()
    rows = {row["part"]: row["rows"] for row in sizes}
    starts = list(accumulate((rows.get(number, 0) for number in range(max(rows, default=0) + 1)), initial=first))
    if starts[-1] >= 2**31:
        raise InputError(f"There are {starts[-1]:,} terms, and the limit is 2,147,483,647. Raise --min-df.")
    index = F.lit(starts)[part] + F.col("place").bitwiseAND((1 << _PARTITION_SHIFT) - 1)
    frame = kept.select(index.cast("int").alias("index"), "term", "df", "cf", "idf")
    return frame, starts[-1] - first, sum(row[2] for row in sizes)
