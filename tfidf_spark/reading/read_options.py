"""The settings, and `--read-option` among them, as a request to the reader of a text format."""

import re
from typing import Any

from tfidf_spark.columns import names_in
from tfidf_spark.errors import InputError
from tfidf_spark.reading.records import Request
from tfidf_spark.settings import Settings

_CSV, _JSON = ("csv", "tsv"), ("json",)
_OPTIONS = {
    "sep": (_CSV, r"[^\r\n]?"),
    "quote": (_CSV, r"[^\r\n]?"),
    "escape": (_CSV, r"[^\r\n]?"),
    "records": (_JSON, ".+"),
    "orient": (_JSON, "columns|records"),
    "merge_schema": ((*_CSV, *_JSON, "text", "lines"), "true|false"),
}
"""For each option, the formats that take it and the pattern of its values."""
_SPARK_NAMES = {"delimiter": "sep", "mergeschema": "merge_schema"}


def request_for(format: str, settings: Settings) -> Request:
    """What to read from each file of this format."""
    if settings.pretokenized and format != "json":
        raise InputError(
            f"--pretokenized needs arrays of terms, and the format {format} has none. "
            "Drop it, or save the terms as arrays in JSON Lines or Parquet."
        )
    return Request(
        columns=(settings.id_column, *settings.text_column, *settings.carried, *names_in(settings.where or "")),
        texts=len(settings.text_column),
        format=format,
        encoding=settings.encoding,
        is_format_stated=bool(settings.format),
        pretokenized=settings.pretokenized,
        reads_html=not settings.strip_html,
        **_read_options(format, settings),
    )


def _read_options(format: str, settings: Settings) -> dict[str, Any]:
    options = {}
    for given, value in settings.read_option:
        key = _SPARK_NAMES.get(given.lower(), given.lower())
        formats, pattern = _OPTIONS.get(key, ((), ""))
        if settings.against and formats and format not in formats:
            continue  # It is meant for the other corpus.
        options[key] = "\t" if formats == _CSV and value in ("\\t", "tab") else value
        if format not in formats or not re.fullmatch(pattern, options[key]):
            raise InputError(
                f"--read-option {given} does not fit this input. CSV takes sep, quote and escape, one character each; "
                "JSON takes records=KEY, orient=columns and orient=records; every text format takes mergeSchema=true."
            )
    return options
