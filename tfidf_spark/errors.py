"""The one error that a user can mend, and how it finds its way back from an executor."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

MARKER = "tfidf_spark.errors.InputError: "
"""What precedes the message in a worker's traceback. SQL expressions that raise use it too."""

_MESSAGE = re.compile(re.escape(MARKER) + r"(.*?)(?: SQLSTATE: \w+)?$", re.MULTILINE)
_SPARK_COMPLAINTS = {
    r"The value .*? cannot be cast to \S+": "Compare as text in --where, or use try_cast there.",
    r"(?m)file \S+ (Column: |Data type mismatches).*?(?= SQLSTATE|$)": "Give the column one type in all files.",
}
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class InputError(ValueError):
    """The call or the input is wrong. The message is one line, with the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class InputChangedError(RuntimeError):
    """The input gave other rows when it was read again, as it is after an executor is lost."""

    def __init__(self) -> None:
        super().__init__("The input gave other rows when it was read again. Run the job again.")


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot steer a terminal or forge a line."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def shortened(text: str, length: int = 60) -> str:
    """The start of a long text."""
    return text if len(text) <= length else text[: length - 1] + "…"


def listed(names: Iterable[object], most: int = 30) -> str:
    """Names for a message."""
    quoted = [repr(shortened(name) if isinstance(name, str) else name) for name in names]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more if quoted else "none"


@contextmanager
def input_errors_unwrapped() -> Iterator[None]:
    """Raise an executor's InputError as itself, not as the Spark exception that carried it.

    So too with those of Spark's own errors that are surely about the input.
    """
    try:
        yield
    except Exception as error:
        if not isinstance(error, InputError) and (found := _MESSAGE.search(str(error))):
            raise InputError(found[1]) from None
        for complaint, remedy in _SPARK_COMPLAINTS.items():
            if not isinstance(error, InputError) and (found := re.search(complaint, str(error))):
                raise InputError(f"{found[0].rstrip(',.')}. {remedy}") from None
        raise
