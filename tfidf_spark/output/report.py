"""`report.html`: aggregates and a few examples, to help choose a threshold and prune a vocabulary."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tfidf_spark.dataflow.blocks import Materialized
from tfidf_spark.dataflow.frames import totals
from tfidf_spark.errors import printable, shortened
from tfidf_spark.output.manifest import Manifest
from tfidf_spark.settings import OPTIONS, flag

BANDS = 10
_SNIPPET = 220


def render_report(blocks: Mapping[str, Materialized], corpora: list[DataFrame], manifest: Manifest) -> str:
    """The page. It needs no network, and has no script."""
    tables = {name: table.to_rows() for name, table in blocks.items()}
    if "pairs" in blocks:
        tables["pairs"] = blocks["pairs"].to_rows("id", "neighbor_id", "rank", "score")
    bands = _bands(tables["pairs"], manifest) if manifest.counts.get("pairs") else []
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


def _bands(pairs: DataFrame, manifest: Manifest) -> list[dict[str, Any]]:
    """Equal bands of score, best first, each with its count and two example pairs."""
    is_distance = manifest.stored_settings().is_distance
    width = (totals(pairs, most=F.max("score"))["most"] or 1.0) / BANDS if is_distance else 1 / BANDS
    band = F.least(F.floor(F.round(F.col("score") / width, 9)), F.lit(BANDS - 1)).alias("band")
    # A hash of the score picks examples that are the same in every run, without reading the ids of all pairs.
    draw = F.xxhash64("score")
    picks = F.min_by("score", draw).alias("one"), F.max_by("score", draw).alias("another")
    rows = (
        pairs.groupBy(band)
        .agg(F.count("*").alias("pairs"), F.count_if(F.col("rank") == 1).alias("best"), *picks)
        .collect()
    )
    scores = [row[name] for row in rows for name in ("one", "another")]
    chosen = (
        pairs.where(F.col("score").isin(scores))
        .groupBy("score")
        .agg(F.min(F.struct("id", "neighbor_id")).alias("pair"))
    )
    examples = {row["score"]: {"score": row["score"], **row["pair"].asDict()} for row in chosen.collect()}

    bands, so_far = [], 0
    for row in sorted(rows, key=lambda row: row["band"], reverse=not is_distance):
        so_far += row["pairs"]
        found = [examples[score] for score in sorted({row["one"], row["another"]}, reverse=not is_distance)]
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
