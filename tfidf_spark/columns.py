"""Find the columns that a user named: whatever their case or surrounding spaces, and by dotted path."""

import re
import unicodedata
from collections.abc import Iterable

from tfidf_spark.errors import InputError, listed

SQL_WORDS = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`((?:[^`]|``)+)`|([^\W\d]\w*(?:\.\w+)*)(?=(\s*[('"])?)"""
)
"""A string, a name in backticks, or a bare word with the bracket or quote that may follow it."""


def simplified(name: str) -> str:
    """A name as it is compared."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").split()).casefold()


def find_name(wanted: str, names: Iterable[str], place: str = "the input") -> str | None:
    """The one name that is meant. An exact match settles it; two loose ones are an error."""
    key = simplified(wanted)
    loose = [name for name in names if simplified(name) == key]
    found = [name for name in loose if name == wanted] or loose
    if len(found) > 1:
        raise InputError(
            f"The column {wanted!r} is ambiguous in {place}: there are {listed(found)}. Rename all but one."
        )
    return found[0] if found else None


def names_in(condition: str) -> list[str]:
    """Every word of an SQL condition that might be a column. A function, or the type before a literal, is none."""
    words = SQL_WORDS.findall(condition)
    names = (quoted.replace("``", "`") or bare for quoted, bare, opening in words if not opening)
    return list(dict.fromkeys(filter(None, names)))


def missing_column(wanted: str, option: str, names: Iterable[str], file: str | None = None) -> InputError:
    """The error for a column that the input lacks, or just one of its files."""
    # Where files disagree, no option can suit them all.
    in_each = ", or give the column that name in every file" if file else ""
    return InputError(
        f"{file or 'The input'} has no column {wanted!r}. Its columns are {listed(names)}. "
        f"Name one with {option}{in_each}."
    )
