"""A run's stages: timed, logged, and named in the Spark UI."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from pyspark.sql import SparkSession

from tfidf_spark.dataflow.session import described_jobs

logger = logging.getLogger("tfidf_spark")


class Timeline:
    """The seconds that a run has spent in each stage."""

    def __init__(self) -> None:
        self.spark: SparkSession | None = None
        self.before: dict[str, Callable[[], None]] = {}  # A stage of one of these names starts with that step.
        self._seconds: dict[str, float] = {}
        self._started = time.perf_counter()

    def seconds(self) -> dict[str, float]:
        """Seconds by stage, and in total."""
        seconds = self._seconds | {"total": time.perf_counter() - self._started}
        return {name: round(value, 2) for name, value in seconds.items()}

    @contextmanager
    def stage(self, name: str, about: str) -> Iterator[None]:
        """Run a stage under this name."""
        logger.info(about, extra={"is_stage": True})
        started = time.perf_counter()
        with described_jobs(self.spark, f"tfidf-spark: {about}") if self.spark else nullcontext():
            self.before.get(name, lambda: None)()
            yield
        self._seconds[name] = self._seconds.get(name, 0.0) + time.perf_counter() - started
