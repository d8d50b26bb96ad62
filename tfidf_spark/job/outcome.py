"""Tell a scheduler how a submitted job ended.

In cluster mode the job's own status and message stay in the driver's container: spark-submit gives 1 for any failure
on YARN, and 0 on Kubernetes.
"""

import io
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stderr
from typing import TextIO

from tfidf_spark.errors import InputError
from tfidf_spark.job.session import fail_yarn_application, is_submitted, submitted_file
from tfidf_spark.storage import without_secrets

STATUS_FILE = "spark.tfidf.statusFile"
_LONGEST_CAUSE = 1000


class _Overheard(io.TextIOBase):
    """A stream that remembers the command's own message."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self.message = stream, ""

    def write(self, text: str) -> int:
        if text.startswith(("tfidf-spark: ", "tfidf-spark failed ")):
            self.message = text
        return self._stream.write(text)

    def flush(self) -> None:
        self._stream.flush()

    def isatty(self) -> bool:
        return self._stream.isatty()

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._stream.encoding


def with_outcome_reported(command: Callable[[], int]) -> int:
    """Run the command, and pass its exit status and message on to the status file and to YARN."""
    if not is_submitted():
        return command()
    status, cause = 2, _write_status("running", None, None)
    if not cause:
        with redirect_stderr(stderr := _Overheard(sys.stderr)):
            status = command()
        cause = one_line(stderr.message) if status else None
        if problem := _write_status("failed" if status else "succeeded", status, cause):
            status, cause = status or 1, cause or problem
    if status:
        fail_yarn_application(status, cause or "")
    return status


def one_line(message: str) -> str:
    """A failure's first line and its last, which is where both Python and Java put the root cause."""
    lines = [line.strip() for line in message.splitlines() if line.strip()]
    ends = dict.fromkeys(lines[:1] + lines[-1:])
    return " ... ".join(line[: _LONGEST_CAUSE // len(ends)] for line in ends)


def _write_status(state: str, status: int | None, cause: str | None) -> str | None:
    """Gives what went wrong, if anything. A killed driver leaves the state `running`."""
    try:
        if found := submitted_file(STATUS_FILE):
            storage, path = found
            storage.write(path, json.dumps({"state": state, "exit_status": status, "cause": cause}).encode() + b"\n")
    except (OSError, InputError) as error:
        problem = f"tfidf-spark: Cannot write the status file ({without_secrets(str(error))}). Check {STATUS_FILE}."
        print(problem, file=sys.stderr)
        return problem
    return None
