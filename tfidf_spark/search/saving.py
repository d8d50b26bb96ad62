"""A long search in parts that are saved as they finish, so that a run that was cut off need not repeat them."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Protocol

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tfidf_spark import __version__
from tfidf_spark.dataflow.blocks import Blocks, Materialized
from tfidf_spark.dataflow.frames import pieces, union_of
from tfidf_spark.dataflow.session import cores_of
from tfidf_spark.dataflow.threads import in_threads
from tfidf_spark.search.plan import Task

logger = logging.getLogger(__name__)

_MOST_PARTS, _LEAST_DELIVERIES = 32, 2


class Store(Protocol):
    """A place that outlives the run."""

    def has(self, name: str) -> bool: ...

    def save(self, name: str, frame: DataFrame) -> None: ...

    def load(self, name: str) -> DataFrame: ...


_store: ContextVar[Store | None] = ContextVar("store", default=None)


@contextmanager
def saving_to(store: Store) -> Iterator[None]:
    """Let long searches inside this context save their parts."""
    token = _store.set(store)
    try:
        yield
    finally:
        _store.reset(token)


def can_save() -> bool:
    return _store.get() is not None


def in_saved_parts(
    search: Callable[[Sequence[Task]], Blocks], tasks: Sequence[Task], sides: Sequence[Materialized], purpose: str
) -> Blocks:
    """What a search gives for these tasks. A part is reused if its tasks, their blocks and the purpose are the same."""
    # Each part reads past all blocks. That is cheap only if its tasks want many of them, which in buckets they do not.
    wanted = sum(span.rows for task in tasks for span in task) / sum(side.rows for side in sides)
    if wanted < _LEAST_DELIVERIES:
        return search(tasks)
    store, step = _store.get(), pieces(len(tasks), min(_MOST_PARTS, int(2 * wanted)))
    assert store is not None
    whole = hashlib.sha256(f"{__version__} {purpose} {_digests(sides)}".encode()).hexdigest()
    runs = (tasks[start : start + step] for start in range(0, len(tasks), step))
    parts = {hashlib.sha256(f"{whole} {run}".encode()).hexdigest()[:32]: run for run in runs}
    missing = [name for name in parts if not store.has(name)]
    if len(missing) < len(parts):
        logger.info(f"{len(parts) - len(missing)} of the search's {len(parts)} parts were saved by an earlier try")

    def save(name: str) -> None:
        store.save(name, search(parts[name]).frame)
        logger.info(f"saved part {list(parts).index(name) + 1} of {len(parts)}")

    # One part more than fills the cores waits its turn, so that no core is idle between parts.
    spark = sides[0].spark
    in_threads(spark, [partial(save, name) for name in missing], pieces(cores_of(spark), step) + 1)
    return Blocks(union_of(map(store.load, parts)), search(tasks[:1]).schema)


def _digests(sides: Sequence[Materialized]) -> list[list[tuple[int, ...]]]:
    """A hash of each block of each side, in their order."""
    return [sorted(map(tuple, side.frame.select("number", F.xxhash64("data")).collect())) for side in sides]
