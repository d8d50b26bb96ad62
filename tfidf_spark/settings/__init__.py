"""What a run does: the table of options, the rules between them, and the defaults that recipes give."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from tfidf_spark.errors import InputError
from tfidf_spark.settings.conflicts import conflicts
from tfidf_spark.settings.defaults import for_dedupe, with_recipe
from tfidf_spark.settings.table import (
    A_FRAME,
    COLUMNS,
    COMMAND_OPTIONS,
    INPUT,
    MORE,
    OPTIONS,
    PAIRS,
    RECIPE,
    RUNS,
    SPARK,
    TERMS,
    WEIGHTS,
    WORDS,
    Options,
    checked,
    flag,
    options_in,
    require_known,
)

__all__ = [
    "A_FRAME", "COLUMNS", "COMMAND_OPTIONS", "INPUT", "MORE", "OPTIONS", "PAIRS", "RECIPE", "RUNS", "SPARK", "TERMS",
    "WEIGHTS", "WORDS", "Settings", "checked", "flag", "for_dedupe", "options_in", "require_known", "with_recipe",
]  # fmt: skip


@dataclass(frozen=True)
class Settings(Options):
    """Options whose values are checked, and brought to one form, when the object is made."""

    def __post_init__(self) -> None:
        for option in fields(self):
            object.__setattr__(self, option.name, checked(option, getattr(self, option.name)))
        if self.spelling is None:  # A manifest must hold the spelling itself, and not "the default".
            object.__setattr__(self, "spelling", "exact" if self.token_pattern or self.pretokenized else "fold")
        for is_wrong, message in conflicts(self):
            if is_wrong:
                raise InputError(message)

    @classmethod
    def from_options(cls, given: Mapping[str, Any], allowed: Iterable[str]) -> Self:
        """Settings from a user's options, which must be among the allowed ones. A recipe gives those it has."""
        names = [*allowed, "recipe"]
        require_known(given, names)
        return cls(**with_recipe(given, names))

    def for_other(self) -> Self:
        """The settings with which OTHER is read."""
        return replace(
            self,
            where=self.against_where,
            id_column=self.against_id_column or self.id_column,
            text_column=self.against_text_column or self.text_column,
            keep_column=self.against_keep_column or self.keep_column,
        )
