"""Messages are written for the command and for INPUT. This rewords them for Python, and for a second corpus."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from tfidf_spark import options as check
from tfidf_spark.errors import InputError, input_errors_unwrapped
from tfidf_spark.settings import OPTIONS, Settings

Corpus = TypeVar("Corpus")
Result = TypeVar("Result")

_FLAG = re.compile(r"(?<![\w'-])--([a-z][a-z0-9-]*)(?: (\w[\w-]*)(?![\w=%]))?")
_HAS_ITS_OWN_FOR_OTHER = re.compile(r"--(?=(?:id-column|text-column|keep-column|where)\b)")


def in_python(message: str) -> str:
    """A message with `--top-k 0` spelled `top_k=0`."""

    def keyword(found: re.Match[str]) -> str:
        name, word = found[1].replace("-", "_"), found[2]
        if name not in OPTIONS:
            return found[0]
        about = OPTIONS[name].metadata
        if about["check"] is check.switch:
            name += "=True"
        elif word and (word.isdigit() or word == "all" or word in re.findall(r"(?<=[:,] )[\w-]+", about["help"])):
            return f"{name}={word if word.isdigit() else repr(word)}"
        return f"{name} {word}" if word else name

    return _FLAG.sub(keyword, message)


@contextmanager
def reworded(reword: Callable[[str], str]) -> Iterator[None]:
    """Reword any InputError, whether it was raised here or on an executor."""
    try:
        with input_errors_unwrapped():
            yield
    except InputError as error:
        raise InputError(reword(str(error))).with_traceback(error.__traceback__) from None


def each_corpus(
    corpora: Sequence[Corpus], settings: Settings, step: Callable[[Corpus, Settings], Result]
) -> list[Result]:
    """Run a step on INPUT and on any OTHER, each with its own settings. An error says which of two is at fault."""
    if len(corpora) == 1:
        return [step(corpora[0], settings)]
    with reworded(lambda message: f"INPUT: {message}"):
        first = step(corpora[0], settings)
    with reworded(lambda message: f"OTHER: {_HAS_ITS_OWN_FOR_OTHER.sub('--against-', message)}"):
        return [first, step(corpora[1], settings.for_other())]
