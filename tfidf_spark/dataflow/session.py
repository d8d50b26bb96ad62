"""What the library asks of a Spark session. A Spark Connect session has no context, so it gets other means."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from typing import Any

from pyspark import SparkContext, StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from tfidf_spark.errors import InputError, input_errors_unwrapped

_NO_REAL_LIMIT = 10_000  # A limit of this many executors says nothing about the cluster.
_CORES_WITHOUT_LIMIT = 64  # Spark asks for executors only when tasks wait, so a plan for those at hand never grows.


def context_of(spark: SparkSession) -> SparkContext | None:
    """The session's context, unless it is a Spark Connect session."""
    return spark.sparkContext if isinstance(spark, SparkSession) else None


@lru_cache(maxsize=1)
def require_supported(spark: SparkSession) -> None:
    """Refuse in one line what would fail deep inside Spark."""
    if not spark.version.startswith("3."):
        return
    if context_of(spark) is None:
        raise InputError("Spark Connect cannot hold results before 4.0. Use a later server, or a classic session.")
    jvm: Any = spark._jvm  # No public call tells the version of Java.
    if (java := int(jvm.System.getProperty("java.specification.version").removeprefix("1."))) >= 21:
        raise InputError(f"Arrow in Spark {spark.version} fails on Java {java}. Use Java 17, or Spark 4.")


def materialize(frame: DataFrame, eager: bool = True) -> DataFrame:
    """Compute a result now, or else on its first use, and hold it on the executors until nothing refers to it.

    What is lost with an executor is computed again, so each partition must be a function of its input's rows.
    """
    require_supported(frame.sparkSession)
    with input_errors_unwrapped():
        if context_of(frame.sparkSession) is None:
            # A client cannot keep the lineage, so a second executor holds a copy.
            return frame.localCheckpoint(eager=True, storageLevel=StorageLevel.MEMORY_AND_DISK_2)
        # This needs private API. A local checkpoint drops the lineage, and so dies with an executor. `persist` keeps
        # it, but is never freed, is silently computed anew when a source table is written to, and makes plans grow
        # exponentially with their depth. So take the checkpoint's cached RDD, and cancel the cut of its lineage.
        held: Any = frame.localCheckpoint(eager=False)
        rdd = held._jdf.queryExecution().analyzed().rdd()
        getattr(rdd, "checkpointData_$eq")(held.sparkSession._jvm.scala.Option.empty())
        if eager:
            rdd.count()
        return held  # type: ignore[no-any-return]


def cores_of(spark: SparkSession) -> int:
    """How many tasks can run at once, when the cluster has given all the executors that it may."""
    if stated := spark.conf.get("spark.sql.leafNodeDefaultParallelism", None):
        return int(stated)
    if context := context_of(spark):
        return max(context.defaultParallelism, promised_cores(lambda key, unset: spark.conf.get(key, None) or unset))
    return spark.range(1 << 16).select(F.spark_partition_id()).distinct().count()  # A range has a partition for each.


def promised_cores(setting: Callable[[str, str], str]) -> int:
    """The task slots that a cluster's settings allow, or else 0. Spark counts only executors that have registered."""
    master = setting("spark.master", "local")
    if master.partition("[")[0] == "local" or setting("spark.default.parallelism", ""):
        return 0
    each, per_task = int(setting("spark.executor.cores", "1")), int(setting("spark.task.cpus", "1"))
    if setting("spark.dynamicAllocation.enabled", "false").lower() == "true":
        executors = int(setting("spark.dynamicAllocation.maxExecutors", str(_NO_REAL_LIMIT)))
        slots = executors * (each // per_task) if executors < _NO_REAL_LIMIT else _CORES_WITHOUT_LIMIT
    else:  # A standalone master ignores the number of executors.
        slots = int(setting("spark.executor.instances", "0")) * (each // per_task) * master.startswith(("yarn", "k8s"))
    return min(slots, int(setting("spark.cores.max", str(slots * per_task))) // per_task)


@contextmanager
def described_jobs(spark: SparkSession, description: str) -> Iterator[None]:
    """Name the jobs that this thread starts in the Spark UI, and cancel just those if it fails."""
    context, tag = context_of(spark), f"tfidf-spark-{uuid.uuid4().hex}"
    with ExitStack() as stack:
        if context:
            before: Any = context.getLocalProperty("spark.job.description")
            stack.callback(context.setLocalProperty, "spark.job.description", before)
            context.setJobDescription(description)
        (context.addJobTag if context else spark.addTag)(tag)
        stack.callback(context.removeJobTag if context else spark.removeTag, tag)
        try:
            yield
        except BaseException:
            with suppress(Exception):  # The session may be gone, and then the first error says why.
                (context.cancelJobsWithTag if context else spark.interruptTag)(tag)
            raise
