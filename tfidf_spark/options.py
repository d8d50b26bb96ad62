"""Checks for single options. Each takes a flag's text, or a value from TOML or Python, and returns one form."""

import codecs
import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

Check = Callable[[Any], Any]

MOST_NGRAM = 10


def text(value: Any) -> str:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(value, str) or not value.strip():
        raise ValueError("must be a text that is not empty")
    return value


def texts(value: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(text, value if isinstance(value, list | tuple) else [value])))


def name_or_words(value: Any) -> str | tuple[str, ...]:
    """A list's name or path, or the words themselves, whose order means nothing."""
    if isinstance(value, str | os.PathLike):
        return text(value)
    words = list(value) if isinstance(value, Collection) else [None]
    if not all(isinstance(word, str) for word in words):
        raise ValueError("must be a language, a file or a list of words")
    return tuple(sorted(set(map(str, words))))


def switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


def one_of(names: Iterable[str]) -> Check:
    def check(value: Any) -> str:
        if str(value).lower() not in names:
            raise ValueError(f"must be one of {', '.join(names)}")
        return str(value).lower()

    return check


def whole_number(least: int, most: float = math.inf, words: tuple[str, ...] = ()) -> Check:
    def check(value: Any) -> int | str:
        if value in words:
            return str(value)
        if not re.fullmatch("[0-9]+", str(value)) or not least <= int(value) <= most:
            limit = f"from {least} to {most:,}" if most < math.inf else f"of at least {least}"
            raise ValueError(" or ".join([f"must be a whole number {limit}", *words]))
        return int(value)

    return check


def real_number(least: float, most: float = math.inf) -> Check:
    def check(value: Any) -> float:
        try:
            if least <= (number := float(str(value))) <= most and math.isfinite(number):
                return number
        except ValueError:
            pass
        limit = f"from {least:g} to {most:g}" if most < math.inf else f"of at least {least:g}"
        raise ValueError(f"must be a number {limit}")

    return check


def share(value: Any) -> float:
    with suppress(ValueError):
        if number := real_number(0, 1)(value):
            return float(number)
    raise ValueError("must be a number above 0 and at most 1, such as 0.95")


def weights(value: Any) -> tuple[float, ...]:
    return tuple(map(real_number(1e-6, 1e6), value if isinstance(value, list | tuple) else [value]))


def count_or_share(value: Any) -> int | str:
    if re.fullmatch("[0-9]+", str(value)):
        return int(value)
    if (percent := re.fullmatch(r"([0-9]*\.?[0-9]+) ?%", str(value))) and float(percent[1]) <= 100:
        return f"{percent[1]}%"
    raise ValueError("must be a count of documents such as 5, or a share such as 5% (a decimal is ambiguous)")


def ngram_range(value: Any) -> tuple[int, int]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("must be two numbers, MIN and MAX")
    least, most = map(whole_number(1, MOST_NGRAM), value)
    if least > most:
        raise ValueError("must have MIN first, then MAX")
    return least, most


def pattern(value: Any) -> str:
    try:
        groups = re.compile(text(value)).groups
    except re.error as error:
        raise ValueError(f"must be a regular expression ({error})") from None
    if groups > 1:
        raise ValueError("must have at most one capturing group; write the others as (?:...)")
    return str(value)


def encoding(value: Any) -> str:
    try:
        "a".encode(text(value))
    except LookupError:
        raise ValueError("must be an encoding that Python knows, such as windows-1252 or utf-16") from None
    return codecs.lookup(value).name


def split(value: Any) -> str:
    if not re.fullmatch("paragraph|line|words:[1-9][0-9]{0,8}", str(value)):
        raise ValueError("must be paragraph, line or words:N")
    return str(value)


def pairs(value: Any) -> tuple[tuple[str, str], ...]:
    """KEY=VALUE texts, or a table. TOML reads a dotted key as tables within tables."""
    if isinstance(value, Mapping):
        found: list[tuple[str, str]] = []
        for key, item in value.items():
            if isinstance(item, Mapping):
                found += [(f"{key}.{inner}", setting) for inner, setting in pairs(item)]
            else:
                found.append((key, str(item).lower() if isinstance(item, bool) else str(item)))
        return tuple(found)
    items = value if isinstance(value, list | tuple) else [value]
    parts = [item.split("=", 1) if isinstance(item, str) else item for item in items]
    if not all(isinstance(part, list | tuple) and len(part) == 2 and part[0] for part in parts):
        raise ValueError("must be KEY=VALUE")
    return tuple(dict(parts).items())


def size(value: Any) -> int:
    found = re.fullmatch(r"([0-9]*\.?[0-9]+) ?([kmg]?)i?b?", str(value).lower())
    if not found or (count := int(float(found[1]) * 1024 ** " kmg".index(found[2] or " "))) not in range(
        1 << 14, 1 << 32
    ):
        raise ValueError("must be a size from 16k to under 4g, such as 512m")
    return count
