"""Several Spark jobs at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from pyspark.sql import SparkSession

from tfidf_spark.dataflow.session import context_of

_INHERITED = ("spark.job.description", "spark.job.tags", "spark.jobGroup.id", "spark.scheduler.pool")


def in_threads(spark: SparkSession, steps: Sequence[Callable[[], object]], at_once: int) -> None:
    """Run some steps, so many at a time. Their jobs are named, scheduled and cancelled as this thread's are."""
    context = context_of(spark)
    properties = {key: value for key in _INHERITED if context and (value := context.getLocalProperty(key))}

    def inherit() -> None:
        for key, value in properties.items():
            spark.sparkContext.setLocalProperty(key, value)

    pool = ThreadPoolExecutor(at_once, initializer=inherit)
    try:
        for step in as_completed(map(pool.submit, steps)):
            step.result()
    finally:  # After a failure the caller cancels the jobs that still run, so this must not wait for them.
        pool.shutdown(wait=False, cancel_futures=True)
