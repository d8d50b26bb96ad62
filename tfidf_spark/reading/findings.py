"""What files of a text format held besides their records, and the check that each has the columns in use."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from tfidf_spark.columns import missing_column, simplified
from tfidf_spark.errors import InputError, listed
from tfidf_spark.reading.column_checks import lacking_column, named_columns
from tfidf_spark.reading.plain import AS_TABLE
from tfidf_spark.reading.records import Length, Malformed, Request
from tfidf_spark.settings import OPTIONS, Settings


class Layout(NamedTuple):
    """The columns of a file that has records."""

    names: tuple[str, ...]
    has: tuple[bool, ...]  # This says for each column of the request whether any record has it.


@dataclass
class Seen:
    """What one file, or one part of it, held besides its records."""

    name: str
    start: int | None
    kinds: list[set[str]]  # Each column has the kinds of its values, or none if no record has it.
    names: list[str] = field(default_factory=list)
    records: int = 0
    length: Length = field(default=Length(0, 0))
    failure: Malformed | None = None  # A part stopped at this record, whose line in the file is not known yet.

    @property
    def part(self) -> str | None:
        """A key for the rows that must be renumbered."""
        return f"{self.start} {self.name}" if self.start else None


class Offset(NamedTuple):
    """How many lines and records a file has before one of its parts."""

    part: str
    lines: int
    records: int


@dataclass
class Findings:
    """What some files held besides their records."""

    kinds: list[set[str]]  # These are as in `Seen`.
    dropped: Counter[str] = field(default_factory=Counter)
    records: int = 0
    size: int = 0  # The rows take about so many bytes.
    layouts: dict[Layout, str] = field(default_factory=dict)  # Each with the first file that has it.
    parts: list[Seen] = field(default_factory=list)  # These count only after `join_parts`.

    @property
    def names(self) -> list[str]:
        """The columns of all files."""
        layouts = sorted(self.layouts, key=self.layouts.__getitem__)
        return list(dict.fromkeys(name for layout in layouts for name in layout.names))

    def add_file(self, file: Seen) -> None:
        if file.records:
            layout = Layout(tuple(file.names), tuple(map(bool, file.kinds)))
            self.add(Findings(file.kinds, records=file.records, layouts={layout: file.name}))

    def add(self, other: "Findings") -> None:
        _add_kinds(self.kinds, other.kinds)
        self.dropped += other.dropped
        self.records += other.records
        self.size += other.size
        self.parts += other.parts
        for layout, name in other.layouts.items():
            self.layouts[layout] = min(name, self.layouts.get(layout, name))

    def join_parts(self) -> list[Offset]:
        """Add each file that was cut as if it had been read whole."""
        offsets = []
        for name, parts in groupby(
            sorted(self.parts, key=lambda each: (each.name, each.start)), lambda each: each.name
        ):
            file, lines, records = Seen(name, None, [set() for _ in self.kinds]), 0, 0
            for seen in parts:
                if seen.failure:
                    line = lines + int(seen.failure.position.removeprefix("line "))
                    raise malformed_error(name, Malformed(f"line {line}", seen.failure.reason))
                if seen.part:
                    offsets.append(Offset(seen.part, lines, records))
                lines, records = lines + seen.length.lines, records + seen.length.records
                file.names = list(dict.fromkeys([*file.names, *seen.names]))
                file.records += seen.records
                _add_kinds(file.kinds, seen.kinds)
            self.add_file(file)
        return offsets


def _add_kinds(kinds: list[set[str]], others: list[set[str]]) -> None:
    for own, other in zip(kinds, others, strict=True):
        own.update(other)


def malformed_error(name: str, record: Malformed) -> InputError:
    return InputError(
        f"{name}, {record.position}: {record.reason}. Mend the record, or set it aside with --on-bad-row skip."
    )


def require_columns(findings: Findings, request: Request, settings: Settings) -> None:
    """Stop at a column that no file has, or that one file seems to call otherwise."""
    if not findings.records:
        return
    for layout in findings.layouts:
        # To Spark, names that differ only in case are one, so one column would stand in for the other.
        used = [name for name in dict.fromkeys(layout.names) if name in request.columns]
        if twins := [name for name in used if list(map(simplified, used)).count(simplified(name)) > 1]:
            raise InputError(f"{findings.layouts[layout]} has the columns {listed(twins)}. Rename one to use both.")
    options, has_own_ids = named_columns(settings), settings.id_column != OPTIONS["id_column"].default
    # The text comes first, as a file that lacks it is the most likely to be misread as a whole.
    for place in [*range(1, len(request.columns)), 0]:
        wanted = request.columns[place]
        # Ids can be made up, and a word of the condition need not be a column.
        is_required = place <= request.texts + len(settings.carried) and (place > 0 or has_own_ids)
        if findings.kinds[place]:
            _require_in_each_file(findings, request, place)
        elif is_required and request.format in ("text", "lines"):
            raise InputError(
                f"{min(findings.layouts.values())} was read as plain text, so it has no column {wanted!r}, only "
                f"{listed(findings.names)}. {AS_TABLE}"
            )
        elif is_required:
            raise missing_column(wanted, options[wanted], findings.names)


def _require_in_each_file(findings: Findings, request: Request, place: int) -> None:
    having = {layout: name for layout, name in findings.layouts.items() if layout.has[place]}
    lacking = sorted((name, layout) for layout, name in findings.layouts.items() if not layout.has[place])
    if not lacking or (place and request.merge_schema == "true"):
        return
    usual = {simplified(name) for layout in having for name in layout.names} | set(map(simplified, request.columns))
    for name, layout in lacking:
        # JSON writers leave out null fields. So there, only a key of the file's own is a sign of another name.
        if request.format != "json" or not place or not usual.issuperset(map(simplified, layout.names)):
            raise lacking_column(request.columns[place], name, layout.names, min(having.values()), place > 0)
