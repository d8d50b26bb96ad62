"""The options that a user did not give, but that a recipe does, or that another option implies."""

from collections.abc import Iterable, Mapping
from typing import Any

from tfidf_spark.errors import InputError
from tfidf_spark.kernels.measures import MEASURES
from tfidf_spark.recipes import read_recipe
from tfidf_spark.settings.conflicts import TEXT_AS_IT_IS
from tfidf_spark.settings.table import COMMAND_OPTIONS, OPTIONS, TERMS, WEIGHTS, checked, options_in


def with_recipe(given: Mapping[str, Any], allowed: Iterable[str]) -> dict[str, Any]:
    """A user's options, over what they imply, over those settings of their `recipe` that are allowed here."""
    given = {**given, **{name: value for name, value in _implied(given).items() if given.get(name) is None}}
    name = checked(OPTIONS["recipe"], given.get("recipe"))
    if name is None or given.get("extend"):  # An increment has all its settings from the earlier run.
        return {**given, "recipe": None} if name else dict(given)
    recipe = read_recipe(name)
    wanted = set(allowed) - _overruled(recipe, given)
    return {option: value for option, value in recipe.items() if option in wanted} | dict(given)


def for_dedupe(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options of `dedupe`, over its defaults. Those are the ones of MinHash tools, unless there is a recipe."""
    own = with_recipe({name: value for name, value in given.items() if value is not None}, COMMAND_OPTIONS["dedupe"])
    defaults: dict[str, Any] = {}
    if not own.get("recipe"):
        defaults |= {"measure": "jaccard"} | ({} if "weighting" in own else {"weighting": "counts", "tf": "binary"})
        defaults |= {"ngram_range": (5, 5)} if checked(OPTIONS["analyzer"], own.get("analyzer")) == "word" else {}
    name = checked(OPTIONS["measure"], (defaults | own).get("measure"))
    if MEASURES[name].highest > 1:
        raise InputError(f"Under {name}, a copy need not be a document's nearest. Choose another --measure.")
    if MEASURES[name].is_distance and "max_distance" not in own:
        raise InputError(f"{name} has no default threshold. Add --max-distance.")
    return defaults | ({} if MEASURES[name].is_distance else {"min_score": 0.8}) | own


def _implied(given: Mapping[str, Any]) -> dict[str, Any]:
    """Defaults that depend on other options. A stored model or run brings its own."""
    implied: dict[str, Any] = {}
    if given.get("pairs") and not given.get("extend"):
        implied["top_k"] = "all"
    if checked(OPTIONS["measure"], given.get("measure")) == "bm25" and not (given.get("model") or given.get("extend")):
        implied["weighting"] = "bm25"
    return implied


def _overruled(recipe: Mapping[str, Any], given: Mapping[str, Any]) -> set[str]:
    """The options that a recipe must leave alone, because the user's own leave them no meaning."""
    chosen = {name: checked(option, {**recipe, **given}.get(name)) for name, option in OPTIONS.items()}
    is_distance = MEASURES[chosen["measure"]].is_distance
    rules = [
        (chosen["model"], options_in(TERMS, WEIGHTS)),
        (chosen["pretokenized"], list(TEXT_AS_IT_IS)),
        (chosen["context"] != "document", ["analyzer"]),
        (chosen["weighting"] != recipe.get("weighting"), ["tf"]),
        (chosen["one_to_one"], ["top_k"]),
        (chosen["top_k"] == 0, ["explain"]),
        (is_distance, ["min_score"]),
        (chosen["pairs"] and given.get("min_score") is None, ["min_score", "clusters"]),
        (chosen["against"] or chosen["max_distance" if is_distance else "min_score"] is None, ["clusters"]),
    ]
    return {name for applies, names in rules if applies for name in names}
