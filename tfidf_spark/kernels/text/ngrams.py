"""N-grams of words and of characters. Each distinct one is spelled out once."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfidf_spark.kernels.arrays import Array, factorize, offsets_of, per_entry, positions_in_rows, unpack
from tfidf_spark.kernels.hashing import factorize_integers, hashes_of, mix, mixed
from tfidf_spark.kernels.jit import kernel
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
            heads, tails = grams.numbers[shorter], words.numbers[last]
            numbers, firsts = factorize_integers(heads.astype(np.int64) * width + tails)
            terms = pc.binary_join_element_wise(grams.terms.take(heads[firsts]), words.terms.take(tails[firsts]), " ")
            grams = Tokens(offsets, numbers, terms)
        if size >= least:
            yield grams


def word_fingerprints(words: Tokens, least: int, most: int) -> Tokens:
    """The texts' runs of `least` to `most` words, each as a 64-bit hash, so that none need be spelled out."""
    of_word = mixed(hashes_of(words.terms))[words.numbers]
    offsets = offsets_of(np.maximum(np.diff(words.offsets)[:, None] + 1 - np.arange(least, most + 1), 0).sum(axis=1))
    runs = np.empty(offsets[-1], np.uint64)
    _hash_runs(words.offsets, of_word, least, most, runs)
    numbers, firsts = factorize_integers(runs)
    return Tokens(offsets, numbers, pa.array(runs[firsts]))


@kernel
def _hash_runs(offsets: Array, of_word: Array, least: int, most: int, runs: Array) -> None:
    count = 0
    for text in range(len(offsets) - 1):
        for start in range(offsets[text], offsets[text + 1]):
            running = np.uint64(0)
            for size in range(1, min(most, offsets[text + 1] - start) + 1):
                running = mix(running + of_word[np.uint64(start + size - 1)])
                if size >= least:
                    runs[np.uint64(count)] = running
                    count += 1


def padded(words: Tokens, least: int) -> Tokens:
    """Texts that have words but too few for an n-gram, filled up with empty ones so that each makes exactly one."""
    lengths = np.diff(words.offsets)
    missing = np.where(lengths > 0, np.maximum(least - lengths, 0), 0)
    numbers = np.insert(words.numbers, np.repeat(words.offsets[1:], missing), len(words.terms))
    return Tokens(offsets_of(lengths + missing), numbers, pa.concat_arrays([words.terms, pa.array([""])]))


def character_ngrams(words: pa.Array, least: int, most: int) -> Iterator[Tokens]:
    """For each size, the n-grams of each word padded with spaces. One that is too short gives itself, once."""
    byte_offsets, data = unpack(pc.binary_join_element_wise(" ", words, " ", ""), np.uint8)
    characters = np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))
    word_offsets = np.searchsorted(characters, byte_offsets)
    for size in range(least, most + 1):
        offsets, starts = _starts(word_offsets, np.maximum(np.diff(word_offsets) - size + 1, int(size == least)))
        ends = np.minimum(starts + size, per_entry(word_offsets[1:], offsets))
        yield Tokens(offsets, *factorize(spans_of(data, characters[starts], characters[ends])))
