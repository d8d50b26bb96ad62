"""`report.html`: aggregates and a few examples, to help choose a threshold and prune a vocabulary."""

import math
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tfidf_spark.dataflow.blocks import Materialized
from tfidf_spark.dataflow.frames import totals
from tfidf_spark.dataflow.session import materialize
from tfidf_spark.errors import printable, shortened
from tfidf_spark.kernels.measures import MEASURES
from tfidf_spark.output.manifest import Manifest
from tfidf_spark.settings import OPTIONS, flag
from tfidf_spark.stages.vectors import VECTOR

BANDS = 10
_SNIPPET = 220
_USED_COLUMNS = {
    "pairs": ("id", "neighbor_id", "rank", "score"),
    "vectors": ("id", *VECTOR),
    "against_vectors": ("id", *VECTOR),
}


def render_report(blocks: Mapping[str, Materialized], corpora: list[DataFrame], manifest: Manifest) -> str:
    """The page. It needs no network, and has no script."""
    tables = {name: table.to_rows(*_USED_COLUMNS.get(name, ())) for name, table in blocks.items()}
    bands = _bands(_without_copies(tables), manifest) if manifest.counts.get("pairs") else []
    clusters = _largest_clusters(tables["clusters"]) if "clusters" in tables else None
    examples = [example for band in bands for example in band["examples"]]
    ids = [
        [example["id"] for example in examples] + [each["id"] for each in clusters or []],
        [example["neighbor_id"] for example in examples],
    ]
    if manifest.kind == "words":
        texts: list[dict[Any, str]] = [{}]
    elif len(corpora) == 1:
        texts = [_snippets(corpora[0], ids[0] + ids[1])]
    else:
        texts = [_snippets(corpus, wanted) for corpus, wanted in zip(corpora, ids, strict=True)]

    # Every value passes `finalize` and is then escaped, so a user's text stays text.
    environment = Environment(autoescape=True, undefined=StrictUndefined, finalize=lambda value: printable(str(value)))
    template = environment.from_string(files(__package__).joinpath("report.html.j2").read_text("utf-8"))
    return template.render(
        manifest=manifest,
        facts=manifest.summary(),
        options=_options(manifest),
        is_distance=manifest.stored_settings().is_distance,
        bands=bands,
        clusters=clusters,
        texts=texts[0],
        other_texts=texts[-1],
        df_bands=_df_bands(tables["vocabulary"]),
        stages={name: value for name, value in manifest.seconds.items() if name != "total"},
    )


def _options(manifest: Manifest) -> list[str]:
    """The options that differ from their defaults."""
    settings = manifest.stored_settings()
    changed = {
        name: getattr(settings, name) for name in manifest.settings if getattr(settings, name) != OPTIONS[name].default
    }
    return [
        flag(name)
        if value is True
        else f"{flag(name)} {' '.join(map(str, value)) if isinstance(value, tuple) else value}"
        for name, value in changed.items()
    ]


def _without_copies(tables: Mapping[str, DataFrame]) -> DataFrame:
    """The pairs, with documents of equal vectors as one: a first `pair`, and the `rows` that it stands for.

    The pair is null where both ends are copies of each other.
    """
    pairs = tables["pairs"]
    for key, vectors in (("id", tables["vectors"]), ("neighbor_id", tables.get("against_vectors", tables["vectors"]))):
        pairs = pairs.join(vectors.select(F.col("id").alias(key), F.xxhash64(*VECTOR).alias(f"{key}_vector")), key)
    differ = (F.col("id_vector") != F.col("neighbor_id_vector")) | F.lit("against_vectors" in tables)
    first = F.min(F.when(differ, F.struct("id", "neighbor_id"))).alias("pair")
    distinct = pairs.groupBy("id_vector", "neighbor_id_vector", "score")
    return materialize(distinct.agg(first, F.min("rank").alias("rank"), F.count("*").alias("rows")))


def _bands(pairs: DataFrame, manifest: Manifest) -> list[dict[str, Any]]:
    """Equal bands of score, best first, each with its counts and two example pairs."""
    measure = MEASURES[manifest.settings["measure"]]
    is_bounded = not measure.is_distance and math.isfinite(measure.highest)
    width = (measure.highest if is_bounded else totals(pairs, most=F.max("score"))["most"] or 1.0) / BANDS
    band = F.least(F.floor(F.round(F.col("score") / width, 9)), F.lit(BANDS - 1)).alias("band")
    # The least and the greatest hash pick examples that are the same in every run.
    counts = F.col("pair").isNotNull()
    draw = F.when(counts, F.struct(F.xxhash64("pair").alias("draw"), "score", "pair.*"))
    rows = pairs.groupBy(band).agg(
        F.count_if(counts).alias("pairs"),
        F.count_if(counts & (F.col("rank") == 1)).alias("best"),
        F.sum("rows").alias("rows"),
        F.min(draw).alias("one"),
        F.max(draw).alias("another"),
    )
    bands, so_far = [], 0
    for row in sorted(rows.collect(), key=lambda row: -measure.sign * row["band"]):
        so_far += row["rows"]
        drawn = [each.asDict() for each in (row["one"], row["another"]) if each]
        # The two may be one pair, from either side.
        found = sorted({each["score"]: each for each in drawn}.values(), key=lambda each: -measure.sign * each["score"])
        limits = {"low": row["band"] * width, "high": (row["band"] + 1) * width}
        bands.append({**limits, "pairs": row["pairs"], "best": row["best"], "so_far": so_far, "examples": found})
    return bands


def _df_bands(vocabulary: DataFrame) -> list[dict[str, Any]]:
    """Terms by df, in bands that double."""
    band = (F.length(F.bin("df")) - 1).alias("band")
    draws = [F.min_by("term", F.xxhash64("term", F.lit(seed))) for seed in range(4)]
    measures = (
        F.count("*").alias("terms"),
        F.sum("df").alias("weights"),
        F.array_distinct(F.array(*draws)).alias("examples"),
    )
    rows = sorted(vocabulary.groupBy(band).agg(*measures).collect())
    return [
        {
            **row.asDict(),
            "low": 2 ** row["band"],
            "high": 2 ** (row["band"] + 1) - 1,
            "examples": [shortened(term, 24) for term in row["examples"]],
        }
        for row in rows
    ]


def _largest_clusters(clusters: DataFrame) -> list[dict[str, Any]]:
    leaders = clusters.where((F.col("id") == F.col("cluster_id")) & (F.col("size") > 1))
    return [row.asDict() for row in leaders.orderBy(F.desc("size"), "id").limit(10).collect()]


def _snippets(documents: DataFrame, ids: list[Any]) -> dict[Any, str]:
    text = F.concat_ws(" ", "text")  # It may be an array of terms.
    rows = documents.where(F.col("id").isin(ids)).select("id", F.substring(text, 1, 2 * _SNIPPET)).collect()
    return {row[0]: shortened(" ".join(row[1].split()), _SNIPPET) for row in rows}
