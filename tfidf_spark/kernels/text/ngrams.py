"""N-grams of words and of characters. Each distinct one is spelled out once."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfidf_spark.kernels.arrays import Array, factorize, offsets_of, per_entry, positions_in_rows, unpack
from tfidf_spark.kernels.text.tokens import Tokens, spans_of


def _starts(offsets: Array, counts: Array) -> tuple[Array, Array]:
    """Offsets for this many n-grams a row, and the position at which each n-gram starts."""
    new_offsets = offsets_of(counts)
    return new_offsets, per_entry(offsets[:-1], new_offsets) + positions_in_rows(new_offsets)


def word_ngrams(words: Tokens, least: int, most: int) -> Iterator[Tokens]:
    """For each size, the texts' runs of that many words, joined by spaces."""
    grams, width = words, max(len(words.terms), 1)
    for size in range(1, most + 1):
        if size > 1:  # An n-gram is a shorter one and the word after it.
            counts = np.maximum(np.diff(words.offsets) - size + 1, 0)
            offsets, shorter = _starts(grams.offsets, counts)
            last = _starts(words.offsets, counts)[1] + size - 1
            numbers, distinct = factorize(grams.numbers[shorter].astype(np.int64) * width + words.numbers[last])
            heads, tails = np.divmod(distinct.to_numpy(), width)
            terms = pc.binary_join_element_wise(grams.terms.take(heads), words.terms.take(tails), " ")
            grams = Tokens(offsets, numbers, terms)
        if size >= least:
            yield grams


def character_ngrams(words: pa.Array, least: int, most: int) -> Iterator[Tokens]:
    """For each size, the n-grams of each word padded with spaces. One that is too short gives itself, once."""
    byte_offsets, data = unpack(pc.binary_join_element_wise(" ", words, " ", ""), np.uint8)
    characters = np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))
    word_offsets = np.searchsorted(characters, byte_offsets)
    for size in range(least, most + 1):
        offsets, starts = _starts(word_offsets, np.maximum(np.diff(word_offsets) - size + 1, int(size == least)))
        ends = np.minimum(starts + size, per_entry(word_offsets[1:], offsets))
        yield Tokens(offsets, *factorize(spans_of(data, characters[starts], characters[ends])))
