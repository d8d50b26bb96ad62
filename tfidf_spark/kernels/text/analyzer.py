"""The analyzer: which terms a text has, and how often."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import Stemmer
from scipy import sparse

from tfidf_spark.kernels.arrays import Matrix, factorize, matrix_of
from tfidf_spark.kernels.text.folding import HANGUL, UNSPACED, Folding, folding, without_punctuation
from tfidf_spark.kernels.text.ngrams import character_ngrams, padded, word_fingerprints, word_ngrams
from tfidf_spark.kernels.text.spelling import with_teh_marbuta, without_latin_accents
from tfidf_spark.kernels.text.tokens import Tokens, given_terms, matches_of, words_of

_HANGUL = re.compile("[\u1100-\u11ff\uac00-\ud7a3]")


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
    fold_spelling: bool = True
    drop_punctuation: bool = False
    pretokenized: bool = False  # Each text is then a list of its words.
    keeps_short_texts: bool = False  # A text that is too short for one n-gram of words is then one term.
    gives_fingerprints: bool = False  # Each n-gram of words is then a 64-bit hash.

    @property
    def ngram_sizes(self) -> int:
        return self.ngram_range[1] - self.ngram_range[0] + 1

    def count(self, texts: pa.Array) -> tuple[Matrix, pa.Array]:
        """A matrix of counts with a row for each text, and the term of each column. Every term occurs."""
        words = self.words(texts)
        if self.keeps_short_texts and not self.of_characters and self.ngram_range[0] > 1:
            words = padded(words, self.ngram_range[0])
        if self.gives_fingerprints:
            grams = word_fingerprints(words, *self.ngram_range)
            return grams.counted(), grams.terms
        if self.of_characters:
            parts, counts = list(character_ngrams(words.terms, *self.ngram_range)), words.counted()
            matrices = [counts @ part.counted() for part in parts]
        else:
            parts = list(word_ngrams(words, *self.ngram_range))
            matrices = [part.counted() for part in parts]
        if len(parts) == 1 and not self._ngrams_may_coincide:
            return matrices[0], parts[0].terms
        matrix, terms = sparse.hstack(matrices, format="csr"), pa.concat_arrays([part.terms for part in parts])
        if not (self.of_characters or self._ngrams_may_coincide):
            return matrix, terms
        numbers, terms = factorize(terms)
        merging = matrix_of(np.arange(len(numbers) + 1), numbers, np.ones_like(numbers), len(terms))
        return matrix @ merging, terms

    def words(self, texts: pa.Array) -> Tokens:
        """Each text's words in order, after stop words and stemming. A null text has none."""
        words = given_terms(texts) if self.pretokenized else self._split(texts.cast(pa.string()).fill_null(""))
        if self.stop_words:
            words = words.without(self._stop_terms)
        if self._pairs_hangul and self._has_korean_stop_words:
            words = words.cut_into(words_of(words.terms, self._folding, (UNSPACED, HANGUL)))
        return self._stemmed(words) if self.stem else words

    def _split(self, texts: pa.Array) -> Tokens:
        if self.token_pattern is not None:
            return matches_of(list(map(self._for_pattern, texts.to_pylist())), self.token_pattern)
        if self._pairs_hangul and not self._has_korean_stop_words:
            return words_of(texts, self._folding, (UNSPACED, HANGUL))
        return words_of(texts, self._folding, () if self.of_characters else (UNSPACED,))

    def _for_pattern(self, text: str) -> str:
        text = text if self.keep_case else text.lower()
        text = without_latin_accents(text) if self.strip_accents else text
        return without_punctuation(text) if self.drop_punctuation else text

    def _stemmed(self, words: Tokens) -> Tokens:
        distinct = words.terms.to_pylist()
        expected = list(map(with_teh_marbuta, distinct)) if self.fold_spelling and self.stem == "arabic" else distinct
        stems = Stemmer.Stemmer(self.stem, 0).stemWords(expected)
        numbers, terms = factorize(pa.array(map(lambda stem, word: stem or word, stems, distinct), pa.string()))
        return Tokens(words.offsets, numbers[words.numbers], terms)

    @property
    def _folding(self) -> Folding:
        return folding(self.keep_case, self.strip_accents, self.fold_spelling, self.drop_punctuation)

    @property
    def _pairs_hangul(self) -> bool:
        return self.fold_spelling and not self.of_characters

    @property
    def _ngrams_may_coincide(self) -> bool:
        """A given term or a pattern's match may hold a space, so that different runs of words are spelled alike."""
        return self.ngram_range[1] > 1 and (self.pretokenized or self.token_pattern is not None)

    @cached_property
    def _has_korean_stop_words(self) -> bool:
        """Those go as whole words, before Hangul is cut. Their pairs of syllables would take other words along."""
        return any(map(_HANGUL.search, self.stop_words))

    @cached_property
    def _stop_terms(self) -> pa.Array:
        """The stop words as the text would spell them: "don't" may be two words."""
        listed = pa.array(self.stop_words, pa.string())
        return listed if self.pretokenized else self._split(listed).terms
