"""Bring texts to one spelling: NFKC, full case folding, and no invisible characters.

`Folding.fold` is the definition. Most characters fold the same wherever they stand, so a kernel applies it from a
table, which grows with the characters seen. Only a text with a combining character goes through Python first; the
vowel marks of Arabic and Hebrew do not count where they are dropped.
"""

import re
import unicodedata
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfidf_spark.kernels.arrays import Array, unpack
from tfidf_spark.kernels.jit import kernel, signed, step
from tfidf_spark.kernels.text.spelling import (
    ALWAYS_OPTIONAL,
    with_usual_letters,
    without_greek_accents,
    without_latin_accents,
)

CODE_POINTS = 0x110000
SEPARATOR, LETTER, MARK, UNSPACED, HANGUL = KINDS = range(5)

_UNSPACED_NAMES = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HENTAIGANA", "THAI", "LAO", "KHMER", "MYANMAR")
_SEPARATORS = re.compile("[\u200b™℠]")  # NFKC would spell the last two out, onto the word before them.
_INVISIBLE = re.compile(  # These are format characters (Cf), and the selectors that only choose a glyph.
    "[\xad\u034f\u0600-\u0605\u061c\u06dd\u070f\u0890\u0891\u08e2\u180b-\u180f\u200c-\u200f\u202a-\u202e"
    "\u2060-\u206f\ufe00-\ufe0f\ufeff\ufff9-\ufffb\U000110bd\U000110cd\U00013430-\U0001343f"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0001-\U000e01ef]"
)
_COMPOSING_LETTERS = re.compile("[\u1160-\u11ff\U00016d67]")  # NFKC joins these to what precedes, like marks.
_NOT_IN_WORDS = re.compile(r"[^\w\s]|_")


def without_punctuation(text: str) -> str:
    """Text with no punctuation and no symbols, so that only spaces and control characters part its words."""
    return _NOT_IN_WORDS.sub(lambda found: "" if unicodedata.category(found[0])[0] in "PS" else found[0], text)


def _kind(character: str) -> int:
    category = unicodedata.category(character)[0]
    if "\uac00" <= character <= "\ud7a3":
        return HANGUL
    if category in "LN":
        return UNSPACED if unicodedata.name(character, "").startswith(_UNSPACED_NAMES) else LETTER
    return MARK if category == "M" else SEPARATOR


def _combines(character: str) -> bool:
    first = unicodedata.normalize("NFKD", character)[0]
    return (_kind(first) == MARK or bool(_COMPOSING_LETTERS.match(first))) and not _INVISIBLE.match(first)


class Folding:
    """One way to fold, with tables for the characters that it has met."""

    def __init__(self, keep_case: bool, strip_accents: bool, fold_spelling: bool, drop_punctuation: bool) -> None:
        self._keep_case, self._strip_accents = keep_case, strip_accents
        self._fold_spelling, self._drop_punctuation = fold_spelling, drop_punctuation
        self.kinds = np.zeros(CODE_POINTS, np.uint8)
        self._is_known, self._combines = np.zeros((2, CODE_POINTS), np.bool_)
        self._starts, self._lengths = np.zeros((2, CODE_POINTS), np.uint32)
        self._spellings = bytearray()
        self._learn(np.arange(128))
        # Each ASCII character folds to one byte or to none, which needs no loop.
        self._ascii = np.array([ord(self.fold(chr(point)) or "\0") for point in range(128)], np.uint8)

    def fold(self, text: str) -> str:
        """One text, folded."""
        return self._respelled(self._normalized(text))

    def _normalized(self, text: str) -> str:
        """The part of folding that may depend on a character's neighbours."""
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", _SEPARATORS.sub(" ", text)))
        if not self._keep_case:  # Case folding leaves the dot of İ behind, and may split a letter from its mark.
            text = unicodedata.normalize("NFKC", text.casefold().replace("i\u0307", "i"))
        text = without_greek_accents(text) if self._fold_spelling else text
        return without_latin_accents(text) if self._strip_accents else text

    def _respelled(self, text: str) -> str:
        """The part that never does, and so is always left to the table."""
        text = with_usual_letters(text) if self._fold_spelling else text
        return without_punctuation(text) if self._drop_punctuation else text

    def fold_all(self, texts: pa.Array) -> tuple[Array, Array]:
        """Valid UTF-8 texts, folded, as offsets and bytes. Afterwards `kinds` covers their characters."""
        offsets, data = unpack(texts, np.uint8)
        seen, counts = self._count(data)
        if self._combines[seen].any():
            marked = np.zeros(len(texts), np.bool_)
            _mark_texts(offsets, data, self._combines, marked)
            folded = pa.array([self._normalized(text) for text in texts.filter(marked).to_pylist()], texts.type)
            offsets, data = unpack(pc.replace_with_mask(texts, marked, folded), np.uint8)
            seen, counts = self._count(data)
        out, ends = np.empty(len(data) + int(counts @ self._lengths[seen]), np.uint8), np.zeros_like(offsets)
        spellings = np.frombuffer(bytes(self._spellings), np.uint8)
        _respell(offsets, data, self._ascii, self._starts, self._lengths, spellings, out, ends)
        return ends, out

    def _count(self, data: Array) -> tuple[Array, Array]:
        """The characters beyond ASCII, which are learned on the way, and how often each occurs."""
        counts = np.zeros(CODE_POINTS, np.int32)
        _count_beyond_ascii(data, counts)
        self._learn(seen := np.flatnonzero(counts > 0))
        return seen, counts[seen].astype(np.int64)

    def _learn(self, code_points: Array) -> None:
        for point in code_points[~self._is_known[code_points]]:
            character = chr(point)
            is_dropped = self._fold_spelling and ALWAYS_OPTIONAL.match(character)
            self._combines[point] = _combines(character) and not is_dropped
            folded = self._respelled(character) if self._combines[point] else self.fold(character)
            self._starts[point], self._lengths[point] = len(self._spellings), len(folded.encode())
            self._spellings += folded.encode()
            for part in folded:
                self.kinds[ord(part)] = _kind(part)
            self._is_known[point] = True


@cache
def folding(keep_case: bool, strip_accents: bool, fold_spelling: bool, drop_punctuation: bool) -> Folding:
    """This process's tables for one way to fold."""
    return Folding(keep_case, strip_accents, fold_spelling, drop_punctuation)


@step
def decode(data: Array, at: int) -> tuple[int, int]:
    """The code point that starts here, which is not ASCII, and its length in bytes."""
    first = signed(data[at])
    length = 2 if first < 0xE0 else 3 if first < 0xF0 else 4
    point = first & (0x7F >> length)
    for i in range(1, length):
        point = point << 6 | (data[at + i] & 0x3F)
    return point, length


@kernel
def _count_beyond_ascii(data: Array, counts: Array) -> None:
    for at in range(len(data)):
        if data[at] >= 0xC0:
            counts[decode(data, at)[0]] += 1


@kernel
def _mark_texts(offsets: Array, data: Array, combines: Array, marked: Array) -> None:
    for text in range(len(marked)):
        for at in range(offsets[text], offsets[text + 1]):
            if data[at] >= 0xC0 and combines[decode(data, at)[0]]:
                marked[text] = True
                break


@kernel
def _respell(
    offsets: Array,
    data: Array,
    of_ascii: Array,
    starts: Array,
    lengths: Array,
    spellings: Array,
    out: Array,
    ends: Array,
) -> None:
    one, written = np.uint64(1), np.uint64(0)
    for text in range(len(offsets) - 1):
        for at in range(np.uint64(offsets[text]), np.uint64(offsets[text + 1])):
            first = data[at]
            if first < 0x80:
                if lengths[first]:
                    out[written] = of_ascii[first]
                    written += one
            elif first >= 0xC0:
                point = decode(data, signed(at))[0]
                for byte in spellings[starts[point] : starts[point] + lengths[point]]:
                    out[written] = byte
                    written += one
        ends[text + 1] = written
