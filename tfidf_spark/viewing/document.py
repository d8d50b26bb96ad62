"""`show OUTPUT ID`: one document's top terms, neighbours and cluster."""

from typing import Any

import pyarrow as pa
from rapidfuzz import process
from rapidfuzz.distance import OSA

from tfidf_spark.errors import InputError, listed
from tfidf_spark.viewing.output import Output


def describe(output: Output, name: str, most: int) -> dict[str, Any]:
    """A document of an output, by its id as the user typed it."""
    tables = output.manifest.tables
    if "duplicates" in tables:
        raise InputError("An output of `dedupe` has no vectors. Look the id up in its table duplicates/.")
    if "vectors" not in tables:
        raise InputError("A saved model has no documents. Name the output of a run.")
    vector = _vector(output, name)
    weights = sorted(zip(vector.pop("values"), vector.pop("indices"), strict=True), key=lambda each: -each[0])
    terms = {
        row["index"]: row["term"] for row in output.rows("vocabulary", "index", [index for _, index in weights[:most]])
    }
    found = {"id": vector.pop("id"), "kept": vector, "term_count": len(weights)}
    found["terms"] = [{"term": terms[index], "weight": weight} for weight, index in weights[:most]]
    if "pairs" in tables:
        kept = output.kept("against_vectors") if "against_vectors" in tables else list(vector)
        found["neighbors"] = _neighbors(output, found["id"], kept)[:most]
    if "clusters" in tables:
        found["cluster"] = output.rows("clusters", "id", [found["id"]])[0]
    return found


def _vector(output: Output, name: str) -> dict[str, Any]:
    try:
        return output.rows("vectors", "id", [name])[0]
    except (IndexError, pa.ArrowInvalid):  # A word gives the latter where ids are numbers.
        raise InputError(
            f"No document has the id {name!r}. The nearest are {listed(_nearest(output, name))}."
        ) from None


def _nearest(output: Output, name: str) -> list[str]:
    """The ids that are the fewest edits away, whatever their case."""
    found: list[str] = []
    for batch in output.batches("vectors", ["id"]):
        ids = [*found, *map(str, batch["id"].to_pylist())]
        found = [each[0] for each in process.extract(name, ids, scorer=OSA.distance, processor=str.casefold, limit=3)]
    return found


def _neighbors(output: Output, own_id: Any, kept: list[str]) -> list[dict[str, Any]]:
    settings, found = output.manifest.stored_settings(), []
    # A unique pair stands under its smaller id only.
    for own, prefix in (("id", "neighbor_"), ("neighbor_id", ""))[: 1 + settings.unique_pairs]:
        for row in output.rows("pairs", own, [own_id]):
            other = {name: row[prefix + name] for name in ("id", *kept)}
            explained = {"shared_terms": row["shared_terms"]} if settings.explain else {}
            found.append({"id": other.pop("id"), "score": row["score"], **other, **explained})
    sign = 1 if settings.is_distance else -1
    found.sort(key=lambda row: (sign * row["score"], row["id"]))
    return [{"rank": rank, **row} for rank, row in enumerate(found, 1)]
