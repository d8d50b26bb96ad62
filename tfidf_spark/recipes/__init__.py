"""Settings for common jobs, a TOML file each."""

import tomllib
from importlib.resources import files
from typing import Any

RECIPES = ("prose", "names", "products")


def read_recipe(name: str) -> dict[str, Any]:
    """A recipe's options, by their names in Python."""
    return tomllib.loads(files(__name__).joinpath(f"{name}.toml").read_text("utf-8"))
