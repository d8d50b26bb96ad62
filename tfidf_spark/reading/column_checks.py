"""What every format demands of its files' columns."""

from collections.abc import Iterable

from tfidf_spark.errors import InputError, listed
from tfidf_spark.settings import Settings


def named_columns(settings: Settings) -> dict[str, str]:
    """The columns that options name, each with its option."""
    grouping = {settings.within: "--within", settings.across: "--across", settings.before: "--before"}
    carried = {name: grouping.get(name, "--keep-column") for name in settings.carried}
    return carried | dict.fromkeys(settings.text_column, "--text-column") | {settings.id_column: "--id-column"}


def lacking_column(column: str, file: str, names: Iterable[str], holder: str, may_be_null: bool = True) -> InputError:
    """The error for a column that `holder` has, and `file` does not."""
    as_nulls = ", or add --read-option mergeSchema=true if this one has no such values" if may_be_null else ""
    return InputError(
        f"{file} has no column {column!r}, which {holder} has. Its columns are {listed(names)}. "
        f"Give the column that name in every file{as_nulls}."
    )
