"""Which rows may pair, whatever their vectors: the columns `group`, `across` and `before` as whole numbers.

A query takes a row of its own *group*, with another *label* and an earlier *time*. Where a column is absent, all rows
get numbers that pass.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfidf_spark.kernels.arrays import Array, as_array, factorize
from tfidf_spark.kernels.jit import step
from tfidf_spark.kernels.search.scoring import Rows

NEVER = 2**31 - 1
"""The time of a row that no query takes."""
NO_LABEL = -1


def with_filters(queries: Rows, index: Rows, asking: pa.Table, indexed: pa.Table, order: str) -> tuple[Rows, Rows]:
    """Both sides with the numbers for the columns that their tables have. Times follow `before` in this order."""

    def values(name: str) -> pa.Array:
        tables = [asking] if asking is indexed else [asking, indexed]
        return pa.concat_arrays([as_array(table[name]).cast(asking[name].type) for table in tables])

    def of_both(numbers: Array) -> tuple[Array, Array]:
        return numbers[: len(asking)].astype(np.int32), numbers[len(numbers) - len(indexed) :].astype(np.int32)

    labels = np.full(len(asking), NO_LABEL, np.int32), index.labels
    groups, times = (queries.groups, index.groups), (np.full(len(asking), NEVER, np.int32), index.times)
    if "group" in indexed.column_names:
        groups = of_both(factorize(values("group"))[0])
    if "across" in indexed.column_names:
        labels = of_both(factorize(values("across"))[0])
    if "before" in indexed.column_names:
        numbers, distinct = factorize(values("before"))
        ranks = pc.rank(distinct, order, tiebreaker="dense").to_numpy() * distinct.is_valid().to_numpy(
            zero_copy_only=False
        )
        times = of_both(ranks[numbers])
        times[1][times[1] == 0] = NEVER  # A null is 0 for a query, and nothing is earlier than that.
    return (
        queries._replace(groups=groups[0], labels=labels[0], times=times[0]),
        index._replace(groups=groups[1], labels=labels[1], times=times[1]),
    )


def undirected(table: pa.Table) -> pa.Table:
    """Rows that pair wherever one of these is before the other, if `before` is their only such filter."""
    names = ["across" if name == "before" else name for name in table.column_names]
    return table.filter(table["before"].is_valid()).rename_columns(names)


@step
def passes(queries: Rows, query: int, label: int, time: int) -> bool:
    """Whether a query takes a row of its group with this label and time."""
    return bool((label != queries.labels[query]) & (time < queries.times[query]))
