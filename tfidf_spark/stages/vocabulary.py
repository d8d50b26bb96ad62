"""The vocabulary: terms pruned, numbered by df and then by spelling, and given their idf."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import accumulate

import numpy as np
import pyarrow.compute as pc
from pyspark.sql import types as T

from tfidf_spark.dataflow.blocks import Block, Blocks, Materialized, union_of_blocks
from tfidf_spark.dataflow.frames import schema_of, tasks_for
from tfidf_spark.dataflow.lookup import rows_among
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.dataflow.shuffle import in_buckets, map_buckets, shuffled, tables_of
from tfidf_spark.errors import InputError
from tfidf_spark.kernels.arrays import Array, concatenated, rebatch
from tfidf_spark.kernels.hashing import hashes_of
from tfidf_spark.kernels.weights import idf_of, idf_of_unseen
from tfidf_spark.settings import Settings
from tfidf_spark.stages.counts import Counts
from tfidf_spark.stages.frequencies import LEAST_TASK_BYTES

SCHEMA = schema_of(index=T.IntegerType(), term=T.StringType(), df=T.LongType(), cf=T.LongType(), idf=T.DoubleType())

Idf = Callable[[Array, Array], Array]

_ORDER = [("df", "descending"), ("term", "ascending")]
_SAMPLES_PER_RANGE = 200


@dataclass(frozen=True)
class Vocabulary:
    """A model's terms, and the statistics of the corpus that it was fitted on."""

    blocks: Materialized  # These have the columns of SCHEMA.
    pruned: Materialized | None  # These have only `term`.
    documents: int
    mean_length: float
    fingerprints: tuple[str, ...]  # There is one for the fitted terms, and one for each batch appended since.
    shared_terms: int | None = None  # So many have a df above 1, and come first. Only a fresh fit knows.

    @property
    def terms(self) -> int:
        return self.blocks.rows


def fit_vocabulary(frequencies: Materialized, corpora: Sequence[Counts], settings: Settings) -> Vocabulary:
    """The vocabulary of these corpora."""
    documents, tokens = sum(counts.documents for counts in corpora), sum(counts.tokens for counts in corpora)
    if not documents:
        raise no_documents(settings)
    if not tokens:
        raise InputError(
            f"None of the {documents:,} documents has a term. Check --text-column and the options for terms."
        )
    least, most = df_bounds(settings, documents)
    wanted, pruned = frequencies, []
    if (least, most) != (1, documents):
        wanted, unwanted = _split(frequencies, (pc.field("df") >= least) & (pc.field("df") <= most))
        pruned.append(unwanted)
    if not wanted.rows:
        raise InputError(
            f"No term is left: with {documents:,} documents, a term must be in at least {least:,} (--min-df) "
            f"and at most {most:,} (--max-df). Lower --min-df or raise --max-df."
        )
    terms = _numbered(wanted, _idf_formula(frequencies, settings, documents), 0, settings.task_memory)
    fingerprint, shared = _fingerprint(terms), terms.tallies["shared"]
    if settings.max_features and settings.max_features < terms.rows:
        terms, unwanted = _split(terms, pc.field("index") < settings.max_features)
        pruned.append(unwanted)
    dropped = union_of_blocks(pruned).materialize() if pruned else None
    return Vocabulary(terms, dropped, documents, tokens / documents, (fingerprint,), shared)


def with_new_terms(model: Vocabulary, frequencies: Materialized, settings: Settings) -> tuple[Vocabulary, int]:
    """A model with the terms that it never saw appended, at the idf of df 1, and how often those occur."""
    unseen: Blocks = frequencies
    for seen in filter(None, (model.blocks, model.pruned)):
        unseen = rows_among(unseen, seen, "term", settings.task_memory, is_wanted=False)
    idf = idf_of_unseen(settings.formulas, model.documents)
    new = _numbered(unseen.materialize(), lambda df, _: np.full(len(df), idf), model.terms, settings.task_memory)
    if not new.rows:
        return model, 0
    grown = replace(model, blocks=model.blocks.followed_by(new), fingerprints=(*model.fingerprints, _fingerprint(new)))
    return grown, new.tallies["cf"]


def no_documents(settings: Settings) -> InputError:
    remedy = "No row meets --where; loosen it." if settings.where else "Check that it is the input you meant."
    return InputError(f"The input has no documents. {remedy}")


def df_bounds(settings: Settings, documents: int) -> tuple[int, int]:
    """The least and the greatest df of a term that stays."""
    return _as_count(settings.min_df, documents, math.ceil, 1), _as_count(
        settings.max_df, documents, math.floor, documents
    )


def _as_count(bound: int | str | None, documents: int, rounded: Callable[[Fraction], int], default: int) -> int:
    if isinstance(bound, str):  # In floats, 7% of 100 is above 7.
        return rounded(Fraction(bound.removesuffix("%")) * documents / 100)
    return default if bound is None else min(bound, 2**62)


def _split(terms: Materialized, is_wanted: pc.Expression) -> tuple[Materialized, Blocks]:
    """The rows that meet a condition, and the terms of the others."""
    others = terms.map_tables(lambda table: table.filter(~is_wanted).select(["term"]), schema_of(term=T.StringType()))
    return terms.map_tables(lambda table: table.filter(is_wanted)).materialize(), others


def _idf_formula(frequencies: Materialized, settings: Settings, documents: int) -> Idf:
    if settings.weighting != "ppmi":
        weighting = settings.formulas
        return lambda df, cf: idf_of(weighting, documents, df, cf)
    power = 1.0 if settings.smoothing is None else settings.smoothing
    # Spark's sums of floats depend on the partitioning. There are few distinct counts, and fsum is exact.
    by_count = frequencies.to_rows("cf").groupBy("cf").count().collect()
    total = math.fsum(row["count"] * row["cf"] ** power for row in by_count)
    return lambda _, cf: total / cf.astype(np.float64) ** power


def _numbered(frequencies: Materialized, idf: Idf, first: int, task_memory: int) -> Materialized:
    """Terms with their index, from `first` on, and their idf. Each range of the order is sorted by itself."""
    if (end := first + frequencies.rows) >= 2**31:
        raise InputError(f"There are {end:,} terms, and the limit is 2,147,483,647. Raise --min-df.")
    count = tasks_for(frequencies.size, LEAST_TASK_BYTES, task_memory // 8, cores_of(frequencies.spark))
    ranges = _in_ranges(frequencies, count, task_memory) if count > 1 else frequencies
    rows = np.bincount([block.bucket for block in ranges.sizes], [block.rows for block in ranges.sizes], count)
    firsts = list(accumulate(map(int, rows), initial=first))

    def numbered(bucket: int, blocks: Iterator[Block]) -> Iterator[Block]:
        table = concatenated(tables_of(blocks)).sort_by(_ORDER)
        indices = np.arange(len(table), dtype=np.int32) + firsts[bucket]
        df, cf = table["df"].to_numpy(), table["cf"].to_numpy()
        table = table.add_column(0, "index", [indices]).append_column("idf", [idf(df, cf)])
        checksum = (hashes_of(table["term"]) * (2 * indices.astype(np.uint64) + 1)).sum()
        yield Block(table, tallies={"cf": int(cf.sum()), "checksum": int(checksum), "shared": int((df > 1).sum())})

    return map_buckets(shuffled([ranges], count), numbered, SCHEMA).materialize()


def _in_ranges(frequencies: Materialized, count: int, task_memory: int) -> Materialized:
    """The terms in so many buckets that follow each other in the order. A sample sets their bounds."""
    step = max(1, frequencies.rows // (count * _SAMPLES_PER_RANGE))
    sample = frequencies.map_tables(lambda table: table.take(np.arange(0, len(table), step))).collect().sort_by(_ORDER)
    bounds = sample.take(np.arange(1, count) * len(sample) // count)

    def dealt(blocks: Iterator[Block]) -> Iterator[Block]:
        for table in rebatch(tables_of(blocks), task_memory // 16):
            # The sort is stable, so a term that equals a bound comes after it in every task.
            order = pc.sort_indices(concatenated([bounds, table]), _ORDER).to_numpy()
            is_term = order >= len(bounds)
            yield from in_buckets(table.take(order[is_term] - len(bounds)), np.cumsum(~is_term)[is_term])

    return frequencies.map(dealt).materialize()


def _fingerprint(terms: Materialized) -> str:
    """This depends on which term has which index, and not on how they were cut into blocks."""
    return f"{terms.tallies['checksum'] % 2**64:016x}"
