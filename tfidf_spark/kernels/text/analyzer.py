"""The analyzer: which terms a text has, and how often."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import Stemmer
from scipy import sparse

from tfidf_spark.kernels.arrays import Matrix, matrix_of, number, offsets_of
from tfidf_spark.kernels.text.folding import folding, without_accents
from tfidf_spark.kernels.text.ngrams import character_ngrams, word_ngrams
from tfidf_spark.kernels.text.tokens import Tokens, matches_of, words_of


@dataclass(frozen=True)
class Analyzer:
    """Words, less stop words, stemmed, then made into n-grams."""

    of_characters: bool = False
    ngram_range: tuple[int, int] = (1, 1)
    token_pattern: str | None = None
    stop_words: tuple[str, ...] = ()
    stem: str | None = None
    strip_accents: bool = False
    keep_case: bool = False

    @property
    def ngram_sizes(self) -> int:
        return self.ngram_range[1] - self.ngram_range[0] + 1

    def count(self, texts: pa.Array) -> tuple[Matrix, pa.Array]:
        """A matrix of counts with a row for each text, and the term of each column. Every term occurs."""
        words = self.words(texts)
        if self.of_characters:
            parts, counts = list(character_ngrams(words.terms, *self.ngram_range)), words.counted()
            matrices = [counts @ part.counted() for part in parts]
        else:
            parts = list(word_ngrams(words, *self.ngram_range))
            matrices = [part.counted() for part in parts]
        if len(parts) == 1:
            return matrices[0], parts[0].terms
        # A pattern's match may hold a space, so n-grams of two sizes can be spelled alike.
        numbers, terms = number(pa.concat_arrays([part.terms for part in parts]))
        merging = matrix_of(np.arange(len(numbers) + 1), numbers, np.ones_like(numbers), len(terms))
        return sparse.hstack(matrices, format="csr") @ merging, terms

    def words(self, texts: pa.Array) -> Tokens:
        """Each text's words in order, after stop words and stemming. A null text has none."""
        words = self._split(texts.cast(pa.string()).fill_null(""))
        if self.stop_words:
            words = _without(words, self._stop_terms)
        if self.stem:
            distinct = words.terms.to_pylist()
            stems = Stemmer.Stemmer(self.stem, 0).stemWords(distinct)
            numbers, terms = number(pa.array(map(lambda stem, word: stem or word, stems, distinct), pa.string()))
            words = Tokens(words.offsets, numbers[words.numbers], terms)
        return words

    def _split(self, texts: pa.Array) -> Tokens:
        if self.token_pattern is None:
            return words_of(texts, folding(self.keep_case, self.strip_accents), in_pairs=not self.of_characters)
        plain = texts.to_pylist() if self.keep_case else [text.lower() for text in texts.to_pylist()]
        return matches_of(list(map(without_accents, plain)) if self.strip_accents else plain, self.token_pattern)

    @cached_property
    def _stop_terms(self) -> pa.Array:
        """The stop words as the text would spell them: "don't" may be two words."""
        return self._split(pa.array(self.stop_words, pa.string())).terms


def _without(words: Tokens, unwanted: pa.Array) -> Tokens:
    is_wanted = ~pc.is_in(words.terms, unwanted).to_numpy(zero_copy_only=False)
    stays = is_wanted[words.numbers]
    numbers = (np.cumsum(is_wanted, dtype=np.int32) - 1)[words.numbers[stays]]
    return Tokens(offsets_of(stays)[words.offsets], numbers, words.terms.filter(is_wanted))
