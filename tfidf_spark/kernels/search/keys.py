"""The terms under which a document is sent to buckets, so that it meets its neighbours without meeting everyone."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfidf_spark.kernels.arrays import Array, factorize, from_lists, offsets_of, pack, per_entry, positions_in_rows
from tfidf_spark.kernels.jit import kernel
from tfidf_spark.kernels.measures import MEASURES
from tfidf_spark.kernels.search.neighbors import Search
from tfidf_spark.kernels.search.postings import MARGIN, loss_of
from tfidf_spark.kernels.search.rows import rows_of
from tfidf_spark.kernels.search.scoring import Rows, mass

_SMALL = -1
"""The key of the rows that are within a distance of each other even if they share no term."""


class Keys(NamedTuple):
    """Each key is a row of a table and a term."""

    rows: Array
    terms: Array


def has_prefixes(search: Search) -> bool:
    """Whether a threshold limits both rows of a pair to a prefix that does not depend on the other row."""
    return search.allowance < np.inf


def prefix_keys(search: Search, shared_terms: int, table: pa.Table) -> Keys:
    """Keys of which any two rows that reach the threshold have one in common.

    At the rarest term that they share, neither has lost more than the whole allowance (see `postings.py`). A term
    from the index `shared_terms` on is in no other row, so it is no key.
    """
    measure, rows, allowance = MEASURES[search.measure], rows_of(search.code, table), search.allowance
    is_key = np.empty(len(rows.terms), np.bool_)
    _mark_prefixes(search.code, allowance, rows, is_key)
    is_key &= rows.terms < shared_terms
    owners, terms = per_entry(np.arange(len(table)), rows.offsets)[is_key], rows.terms[is_key].astype(np.int64)
    # Where two rows share nothing, their distance (or its square) is the sum of their sizes.
    small = np.flatnonzero(measure.is_distance & (rows.sizes > 0) & (rows.sizes * (1 - MARGIN) <= allowance))
    return Keys(np.append(owners, small), np.append(terms, np.full(len(small), _SMALL)))


@kernel
def _mark_prefixes(measure: int, allowance: float, rows: Rows, is_key: Array) -> None:
    for row, size in enumerate(rows.sizes):
        coming = 0.0
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            coming += mass(measure, rows.weights[entry])
            is_key[entry] = loss_of(measure, coming / size, size) <= allowance


def heaviest_keys(most: int, shared_terms: int, table: pa.Table) -> Keys:
    """Each row's weightiest terms below the index `shared_terms`, in that order. Of equal ones the rarest is first."""
    (offsets, terms), (_, weights) = from_lists(table["indices"]), from_lists(table["values"])
    chosen = np.full((len(table), most), -1, np.int64)
    _choose_heaviest(offsets, np.where(terms < shared_terms, weights, 0.0), chosen)
    return Keys(np.nonzero(chosen >= 0)[0], terms[chosen[chosen >= 0]].astype(np.int64))


@kernel
def _choose_heaviest(offsets: Array, weights: Array, chosen: Array) -> None:
    """An insertion sort of each row's entries, which drops those that fall off the end."""
    most = chosen.shape[1]
    for row in range(len(chosen)):
        count = 0
        for entry in range(offsets[row + 1] - 1, offsets[row] - 1, -1):
            if weights[entry] == 0.0 or (count == most and weights[entry] <= weights[chosen[row, most - 1]]):
                continue
            count = min(count + 1, most)
            at = count - 1
            while at > 0 and weights[chosen[row, at - 1]] < weights[entry]:
                chosen[row, at] = chosen[row, at - 1]
                at -= 1
            chosen[row, at] = entry


def vector_bytes(table: pa.Table) -> tuple[pa.Array, pa.Array]:
    """Each row's indices and its values as bytes, which are equal for copies."""
    return pack(*from_lists(table["indices"])), pack(*from_lists(table["values"]))


def first_copies(table: pa.Table, most: int) -> pa.Table:
    """A table without the rows that have `most` others before them, by id, that differ from them only in id."""
    others = (table[name] for name in table.column_names if name not in ("id", "indices", "values"))
    sets = np.zeros(len(table), np.int64)
    for column in (*vector_bytes(table), *others):
        sets = factorize(sets * len(table) + factorize(column)[0])[0].astype(np.int64)
    order = pc.sort_indices(pa.table({"set": sets, "id": table["id"]}), [("set", "ascending"), ("id", "ascending")])
    places = positions_in_rows(offsets_of(np.bincount(sets)))
    return table.take(np.sort(order.to_numpy()[places < most]))


def without_loners(search: Search, shared_terms: int, table: pa.Table) -> pa.Table:
    """The rows that have enough in common with the rest of the corpus to reach the threshold with one of it."""
    if not has_prefixes(search):
        return table
    return table.filter(np.bincount(prefix_keys(search, shared_terms, table).rows, minlength=len(table)) > 0)
