"""What a search costs, in seconds of one core. The figures were measured on the machine of docs/speed.md.

They only have to tell a cheap plan from a dear one. They depend on no setting of Spark, so neither does the choice.
"""

from typing import NamedTuple

_PAIR_AND_TERM = 6e-12  # An exhaustive search bounds each pair, at this cost for each term of an average document.
_DENSER = 2.0  # Pairs that share a bucket have more in common, and cost so many times as much.
_COPY, _COPY_AND_TERM = 3e-6, 1.5e-7  # A document is shuffled to each of its buckets, and indexed or asked there.
_HIT = 6e-7  # Each entry of each list is found, shuffled and merged.


class Size(NamedTuple):
    """The size of a search."""

    queries: int
    indexed: int
    terms: float  # An average document has so many.
    k: int
    is_one_corpus: bool = False  # Then one copy of a document serves as a query and as an indexed row.

    def exhaustive_seconds(self, share_of_pairs: float = 1.0) -> float:
        return self.queries * self.indexed * share_of_pairs * self.terms * _PAIR_AND_TERM

    def bucketed_seconds(self, asking_keys: float, indexed_keys: float, share_of_pairs: float) -> float:
        """Each document has so many keys, and a pair is compared so often on average."""
        copies = self.queries * asking_keys + (0 if self.is_one_corpus else self.indexed * indexed_keys)
        routing = copies * (_COPY + self.terms * _COPY_AND_TERM) + self.queries * asking_keys * self.k * _HIT
        return routing + _DENSER * self.exhaustive_seconds(share_of_pairs)
