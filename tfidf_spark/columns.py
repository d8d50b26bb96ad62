"""Find the columns that a user named: whatever their case or surrounding spaces, and by dotted path."""

import unicodedata
from collections.abc import Iterable

from tfidf_spark.errors import InputError, listed


def simplified(name: str) -> str:
    """A name as it is compared."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").split()).casefold()


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    """The one name that is meant. An exact match settles it; two loose ones are an error."""
    key = simplified(wanted)
    loose = [name for name in names if simplified(name) == key]
    found = [name for name in loose if name == wanted] or loose
    if len(found) > 1:
        raise InputError(f"The column {wanted!r} is ambiguous: there are {listed(found)}. Rename all but one.")
    return found[0] if found else None


def missing_column(wanted: str, option: str, names: Iterable[str], place: str = "The input") -> InputError:
    return InputError(f"{place} has no column {wanted!r}. Its columns are {listed(names)}. Name one with {option}.")
