"""Texts as sequences of numbered words."""

import re
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfidf_spark.kernels.arrays import (
    Array,
    Matrix,
    as_array,
    factorize,
    matrix_of,
    offsets_of,
    pack,
    per_entry,
    positions_in_rows,
    read_only,
)
from tfidf_spark.kernels.jit import kernel, signed, step
from tfidf_spark.kernels.text.folding import HANGUL, KINDS, LETTER, MARK, SEPARATOR, UNSPACED, Folding, decode

_OUTSIDE, _IN_WORD, _AFTER_ONE, _AFTER_TWO = range(4)  # The last two count a token's unspaced characters.


class Tokens(NamedTuple):
    """Each text's tokens in order, as numbers into a list of distinct terms."""

    offsets: Array
    numbers: Array
    terms: pa.Array

    def counted(self) -> Matrix:
        """How often each text has each term. A row's columns are in no order."""
        ends, places = np.zeros_like(self.offsets), np.full(len(self.terms), -1, np.int32)
        columns, counts = np.empty((2, len(self.numbers)), np.int32)
        _count(self.offsets, read_only(self.numbers.view(np.uint32)), places, ends, columns, counts)
        return matrix_of(ends, columns[: ends[-1]], counts[: ends[-1]], len(self.terms))

    def without(self, unwanted: pa.Array) -> "Tokens":
        """The tokens that are none of these terms."""
        is_wanted = ~pc.is_in(self.terms, unwanted).to_numpy(zero_copy_only=False)
        stays = is_wanted[self.numbers]
        numbers = (np.cumsum(is_wanted, dtype=np.int32) - 1)[self.numbers[stays]]
        return Tokens(offsets_of(stays)[self.offsets], numbers, self.terms.filter(is_wanted))

    def cut_into(self, parts: "Tokens") -> "Tokens":
        """Each token replaced by its parts. `parts` has a row for each of the terms."""
        offsets = offsets_of(np.diff(parts.offsets)[self.numbers])
        places = per_entry(parts.offsets[self.numbers], offsets) + positions_in_rows(offsets)
        return Tokens(offsets[self.offsets], parts.numbers[places], parts.terms)


def words_of(texts: pa.Array, folding: Folding, paired: tuple[int, ...]) -> Tokens:
    """Runs of letters and digits. Characters of the `paired` kinds, UNSPACED or HANGUL, give overlapping pairs."""
    roles = np.array(KINDS, np.uint8)
    roles[[UNSPACED, HANGUL]] = LETTER
    roles[list(paired)] = UNSPACED
    offsets, data = folding.fold_all(texts)
    size = int(offsets[-1])
    spelled, ends, counts = (np.empty(2 * size + 1, np.uint8), np.empty(size + 2, np.int32), np.zeros_like(offsets))
    _scan(offsets, data, folding.kinds, roles, spelled, ends, counts)
    return Tokens(counts, *factorize(pack(ends[: counts[-1] + 1], spelled, pa.string())))


def matches_of(texts: list[str], pattern: str) -> Tokens:
    """A pattern's matches, or those of its one group."""
    find = re.compile(pattern).findall
    found = [list(filter(None, find(text))) for text in texts]
    offsets = offsets_of(np.fromiter(map(len, found), np.int64, len(found)))
    return Tokens(offsets, *factorize(pa.array(list(chain.from_iterable(found)), pa.string())))


def flattened(lists: pa.Array | pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """Lists of strings as offsets and strings. A null list is an empty one."""
    return offsets_of(pc.list_value_length(lists).fill_null(0).to_numpy()), as_array(pc.list_flatten(lists))


def given_terms(lists: pa.Array) -> Tokens:
    """The elements of lists of strings as they are, but for null and empty ones."""
    offsets, terms = flattened(lists)
    return Tokens(offsets, *factorize(terms.cast(pa.string()))).without(pa.array(["", None], pa.string()))


@step
def _copy(source: Array, start: int, end: int, target: Array, at: int) -> int:
    for i in range(end - start):
        target[at + i] = source[start + i]
    return at + end - start


@kernel
def _scan(offsets: Array, data: Array, kinds: Array, roles: Array, out: Array, ends: Array, counts: Array) -> None:
    """Write the words back to back, where each one ends, and how many the texts have so far."""
    written = words = last_character = ends[0] = 0
    for text in range(len(offsets) - 1):
        at, end, state = offsets[text], offsets[text + 1], _OUTSIDE
        while at < end:
            byte = data[np.uint64(at)]
            if byte < 0x80 and state <= _IN_WORD:  # This has no branch on where words end, which no CPU predicts.
                is_letter = signed(kinds[byte])
                out[np.uint64(written)], ends[np.uint64(words + 1)] = byte, written
                written, words, state, at = (written + is_letter, words + (state > is_letter), is_letter, at + 1)
                continue
            point, length = decode(data, at) if byte >= 0x80 else (signed(byte), 1)
            kind = roles[kinds[point]]
            after = _state_after(state, kind)
            is_next_pair = state == _AFTER_TWO and kind == UNSPACED
            if is_next_pair or (state != _OUTSIDE and after != state and after != _AFTER_TWO):
                words += 1
                ends[words] = written
            if is_next_pair:
                written = _copy(out, last_character, written, out, written)
            if kind == UNSPACED:
                last_character = written
            if after != _OUTSIDE:
                written = _copy(data, at, at + length, out, written)
            state, at = after, at + length
        ends[words + 1] = written
        words += state != _OUTSIDE
        counts[text + 1] = words


@step
def _state_after(state: int, kind: int) -> int:
    if kind == MARK:
        return state
    if kind == UNSPACED:
        return _AFTER_TWO if state >= _AFTER_ONE else _AFTER_ONE
    return _OUTSIDE if kind == SEPARATOR else _IN_WORD


@kernel
def _count(offsets: Array, numbers: Array, places: Array, ends: Array, columns: Array, counts: Array) -> None:
    """`places` has each term's latest entry, which belongs to this text if it is not before the text's first."""
    entries = 0
    for text in range(len(offsets) - 1):
        first = entries
        for term in numbers[offsets[text] : offsets[text + 1]]:
            is_new = places[term] < first
            place = np.uint32(entries if is_new else places[term])
            counts[entries] = 0
            columns[place], places[term] = term, place
            counts[place] += 1
            entries += is_new
        ends[text + 1] = entries


def spans_of(data: Array, starts: Array, ends: Array) -> pa.Array:
    """These spans of UTF-8 bytes, which may overlap, as strings."""
    offsets = offsets_of(ends - starts)
    out = np.empty(offsets[-1], np.uint8)
    _copy_spans(data, starts, ends, out)
    return pack(offsets, out, pa.string())


@kernel
def _copy_spans(data: Array, starts: Array, ends: Array, out: Array) -> None:
    written = 0
    for span in range(len(starts)):
        written = _copy(data, starts[span], ends[span], out, written)
