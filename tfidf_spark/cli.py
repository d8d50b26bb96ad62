"""The command line. Its flags come from `Settings`."""

import argparse
import gc
import io
import os
import sys
import tomllib
import traceback
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NoReturn

from tfidf_spark import __version__
from tfidf_spark import options as check
from tfidf_spark.errors import InputError, printable
from tfidf_spark.job.signals import Stopped, stopped_by_signals
from tfidf_spark.settings import COMMAND_OPTIONS, OPTIONS, checked, flag, for_dedupe, require_known
from tfidf_spark.storage import read_utf8, without_secrets


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _add_options(parser: argparse.ArgumentParser, names: list[str], defaults: dict[str, Any]) -> None:
    groups: dict[str, Any] = {}
    for name in names:
        about, default = OPTIONS[name].metadata, defaults.get(name, OPTIONS[name].default)
        if about["group"] not in groups:
            groups[about["group"]] = parser.add_argument_group(about["group"])
        extra: dict[str, Any] = {"metavar": about["metavar"]}
        if about["check"] is check.switch:
            extra = {"action": argparse.BooleanOptionalAction}
        elif about["check"] in (check.texts, check.pairs):
            extra["action"], default = "append", " ".join(default)
        elif about["check"] is check.weights:
            extra["nargs"] = "+"
        elif isinstance(about["metavar"], tuple):
            extra["nargs"] = len(about["metavar"])
        if name in defaults and isinstance(default, tuple):
            default = " ".join(map(str, default))
        text = f"{about['help'].partition(' (default')[0]} (default: {default})" if default else about["help"]
        groups[about["group"]].add_argument(
            flag(name), default=argparse.SUPPRESS, help=text.replace("%", "%%"), **extra
        )


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="tfidf-spark", description="Tf-idf vectors and exact top-k similar documents, on Spark.")
    parser.add_argument("--version", action="version", version=f"tfidf-spark {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, about: str, usage: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=about, description=about, usage=f"%(prog)s {usage}", allow_abbrev=False)

    for name, about in (
        ("run", "write vectors and similar documents"),
        ("words", "write word vectors and similar words"),
        ("dedupe", "write the corpus without its near-duplicates"),
    ):
        command = add(name, about, "INPUT OUTPUT [options]")
        command.add_argument("input", metavar="INPUT", help="a file, folder, glob, URI or table:db.name")
        command.add_argument("output", metavar="OUTPUT", help="the folder to write")
        command.add_argument("--config", metavar="FILE", help="a TOML file of options; flags win")
        _add_options(command, COMMAND_OPTIONS[name], for_dedupe({}) if name == "dedupe" else {})
    show = add("show", "print a run's summary, or a document's top terms and neighbours", "OUTPUT [ID] [options]")
    search = add("search", "rank the documents for a query", "OUTPUT QUERY [options]")
    evaluate = add("evaluate", "judge a run's pairs by true ones, and find the best threshold", "OUTPUT GOLD [options]")
    for command in (show, search, evaluate):
        command.add_argument("output", metavar="OUTPUT", help="the output of a run")
        command.add_argument("--json", action="store_true", help="print JSON")
    for command in (show, search):
        command.add_argument("--top-k", type=int, default=10, metavar="K", help="rows to list (default: 10)")
    show.add_argument("id", metavar="ID", nargs="?", help="a document's id, or a word in an output of `words`")
    search.add_argument("query", metavar="QUERY", help="some words")
    evaluate.add_argument("gold", metavar="GOLD", help="a CSV or Parquet file of true pairs: id, neighbor_id")
    evaluate.add_argument("--encoding", metavar="NAME", help="the encoding of a CSV file (default: utf-8)")
    return parser


def read_config(path: str, allowed: list[str]) -> dict[str, Any]:
    """The options in a TOML file. A key may have dashes or underscores."""
    try:
        content = tomllib.loads(read_utf8(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Mend that line.") from None
    options = {key.replace("-", "_"): value for key, value in content.items()}
    if len(options) < len(content):
        raise InputError(f"{path} gives an option twice, with dashes and with underscores. Drop one.")
    require_known(options, allowed)
    return options


def given_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options that the user set, in a file or by flag."""
    allowed = COMMAND_OPTIONS[arguments.command]
    stored = read_config(arguments.config, allowed) if arguments.config else {}
    flags = {name: value for name, value in vars(arguments).items() if name in allowed}
    for name in ("conf", "read_option"):  # Each key is an option of its own.
        if name in stored and name in flags:
            flags[name] = checked(OPTIONS[name], stored[name]) + checked(OPTIONS[name], flags[name])
    return stored | flags


def _run(arguments: argparse.Namespace) -> None:
    given = given_options(arguments)
    if os.name == "nt":
        raise InputError("The job does not run on Windows. Use WSL, or a container.")
    # These are imported here, so that the other commands and `--help` do not wait for Spark.
    gc.disable()  # Modules make many objects and no garbage.
    from tfidf_spark.job.earlier import settings_before_spark
    from tfidf_spark.job.execute import execute
    from tfidf_spark.job.progress import Progress
    from tfidf_spark.job.session import job_session
    from tfidf_spark.viewing.terminal import print_summary

    gc.freeze()
    gc.enable()
    kind = "documents" if arguments.command == "run" else arguments.command
    settings = settings_before_spark(kind, given)
    with Progress() as progress, ExitStack() as stack:
        with progress.stage("start", "starting Spark"):
            spark = stack.enter_context(job_session(settings))
        manifest = execute(kind, arguments.input, arguments.output, given, spark, progress).manifest
    print_summary(manifest, arguments.output)


def _look(arguments: argparse.Namespace) -> None:
    from tfidf_spark.viewing import terminal

    if arguments.command == "evaluate":
        encoding = checked(OPTIONS["encoding"], arguments.encoding)
        terminal.evaluate(arguments.output, arguments.gold, encoding, arguments.json)
    elif arguments.top_k < 1:
        raise InputError(f"--top-k must be at least 1, not {arguments.top_k}.")
    elif arguments.command == "search":
        terminal.search(arguments.output, arguments.query, arguments.top_k, arguments.json)
    else:
        terminal.show(arguments.output, arguments.id, arguments.top_k, arguments.json)


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 2 the call or the input is wrong, 130 or 143 a signal, 1 anything else."""
    arguments = None
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A scheduler's locale may be ASCII.
    try:
        arguments = build_parser().parse_args(argv)
        with stopped_by_signals():
            (_run if arguments.command in COMMAND_OPTIONS else _look)(arguments)
    except InputError as error:
        print(f"tfidf-spark: {without_secrets(str(error))}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Stopped as stopped:
        print(f"tfidf-spark: {stopped}", file=sys.stderr)
        return stopped.status
    except Exception as error:
        lines = [line for line in str(error).splitlines() if not line.lstrip().startswith(("at ", "..."))]
        said = traceback.format_exc() if getattr(arguments, "verbose", False) else "\n".join(map(printable, lines))
        print(f"tfidf-spark failed with {type(error).__name__}: {without_secrets(said)}", file=sys.stderr)
        return 1
    return 0
