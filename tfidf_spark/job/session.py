"""The job's Spark session: its own, the one that spark-submit set up, or one that is running already."""

import logging
import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import psutil
from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from tfidf_spark.errors import InputError
from tfidf_spark.job.signals import catch_signals
from tfidf_spark.kernels.jit import has_cached_kernels
from tfidf_spark.settings import Settings
from tfidf_spark.storage import Storage, locate_in_jvm, without_secrets

JOB_CONF = {
    "spark.app.name": "tfidf-spark",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.execution.arrow.maxBytesPerBatch": str(16 << 20),
    # A row may be a block of megabytes. By default Spark holds 100 rows as it spills, and 16 before it counts them.
    "spark.serializer.objectStreamReset": "2",
    "spark.storage.unrollMemoryCheckPeriod": "1",
    # Spark cannot foresee how many rows a kernel gives, so it may broadcast only what it has measured.
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.adaptive.autoBroadcastJoinThreshold": "10m",
    "spark.sql.files.maxPartitionBytes": "64m",  # A task does much with each byte, so large ones leave cores idle.
    "spark.sql.parquet.columnarReaderBatchSize": "512",
    "spark.sql.ansi.enabled": "true",  # As in Spark 4: a cast in --where fails, where it would lose rows.
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}
"""Defaults wherever the job runs. They give way to whatever the user set."""

_CATALOG = "spark.sql.catalogImplementation"
_METASTORE_SETTING = re.compile(r"hive\.metastore\.|javax\.jdo\.option\.ConnectionURL")

_JAVA_OPTIONS = (
    "-XX:+UseParallelGC",
    "-XX:-UsePerfData",
    "-XX:+UseTransparentHugePages",
    "-XX:MetaspaceSize=512m",  # Loading Spark's classes would otherwise set off several full collections.
    # The optimising compiler takes a fifth of a short run's CPU. Keep it for the loops that stay hot.
    "-XX:Tier4InvocationThreshold=100000",
    "-XX:Tier4MinInvocationThreshold=20000",
    "-XX:Tier4CompileThreshold=200000",
    "-XX:Tier4BackEdgeThreshold=400000",
    "-XX:+IgnoreUnrecognizedVMOptions",
)


def local_conf(settings: Settings) -> dict[str, str]:
    """Defaults for a Spark that runs on this machine alone."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    heap = min(_memory() // 2, _memory() - cores * settings.task_memory, (4 + 2 * cores) << 30)
    heap = max(heap >> 20, 1024)
    # Fresh memory is slow to touch, so a small young generation that is used over and over beats one that grows.
    young = f"-XX:MaxNewSize={min(192 * cores, heap // 3)}m"
    return {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": f"{heap}m",
        "spark.driver.defaultJavaOptions": " ".join((*_JAVA_OPTIONS, young)),
        "spark.python.daemon.module": "tfidf_spark.job.daemon",
        "spark.buffer.size": str(1 << 20),
        # Each sort and hash table starts with a page, by default up to 64 MB to clear. A task may have 8,192.
        "spark.buffer.pageSize": f"{(_memory() >> 33) + 1}m",
        "spark.shuffle.compress": "false",  # Weights and hashes hardly shrink, and here nothing crosses a network.
        "spark.shuffle.checksum.enabled": "false",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": str(4 * cores),
        "spark.sql.sources.parallelPartitionDiscovery.threshold": str(2**31 - 1),
    }


def _memory() -> int:
    """The machine's memory, or its container's."""
    limit = Path("/sys/fs/cgroup/memory.max")
    stated = limit.read_text().strip() if limit.exists() else "max"
    return min(int(psutil.virtual_memory().total), sys.maxsize if stated == "max" else int(stated))


@contextmanager
def job_session(settings: Settings) -> Iterator[SparkSession]:
    """A session for one run. One that was running before is left as it is, and left running."""
    if spark := _running_session():
        if settings.master or settings.conf:
            raise InputError(
                "A Spark session is running already, and the job will not alter it. Drop --master and --conf."
            )
        yield spark
        return
    remote = settings.master or os.environ.get("SPARK_REMOTE", "")
    with ExitStack() as stack:
        if remote.startswith("sc://"):
            spark = _connect_session(remote, settings)
            stack.callback(spark.stop)
            yield spark
            return
        if is_submitted():
            context = _submitted_context(settings)
        else:
            context = _own_context(
                settings, None if settings.verbose else stack.enter_context(tempfile.TemporaryFile())
            )
        stack.callback(_stop, context)
        catch_signals()
        spark = SparkSession.builder.config(map=_catalog_conf(context)).getOrCreate()
        threading.Thread(target=_start_workers, args=(spark,), daemon=True).start()
        yield spark


def _stop(context: SparkContext) -> None:
    """PySpark's accumulator server takes up to a second to notice the end, and no public call lets us not wait."""
    server, context._accumulatorServer = context._accumulatorServer, None  # type: ignore[assignment]
    context.stop()
    threading.Thread(target=server.shutdown, daemon=True).start()


def _running_session() -> SparkSession | None:
    try:
        return SparkSession.active()
    except PySparkRuntimeError:  # A context may have been made with no session, and there can be only one.
        return SparkSession.builder.getOrCreate() if SparkContext._active_spark_context else None


def _connect_session(url: str, settings: Settings) -> SparkSession:
    try:
        return SparkSession.builder.config(map=dict(settings.conf)).remote(url).create()
    except ImportError:
        raise InputError("Spark Connect needs more packages. Install 'pyspark[connect]'.") from None


def _catalog_conf(context: SparkContext) -> dict[str, Any]:
    """Use Hive's metastore if there is one. spark-sql and the shells do, but a submitted job has to ask."""
    conf, jvm = context._conf, _jvm()  # The public `getConf` makes a copy, at several calls for each setting.
    on_class_path = jvm.Thread.currentThread().getContextClassLoader().getResource
    has_metastore = (
        on_class_path("hive-site.xml")
        or _METASTORE_SETTING.search(conf.toDebugString())
        or Path("metastore_db").is_dir()
    )
    if has_metastore and on_class_path("org/apache/hadoop/hive/conf/HiveConf.class"):
        return {_CATALOG: conf.get(_CATALOG, "hive")}
    return {}


def _start_workers(spark: SparkSession) -> None:
    """Python workers take a while to import their libraries. Let them do it while the driver plans."""
    with suppress(Exception):  # Whatever is wrong, the first real stage will report it.
        spark.range(0, 1, 1, 1).mapInArrow(lambda batches: batches, "id long").collect()


def is_submitted() -> bool:
    """Whether spark-submit started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def _jvm() -> Any:
    """Only private API reaches the JVM before the context exists and after it has stopped."""
    SparkContext._ensure_initialized()
    return SparkContext._jvm


def submitted_file(setting: str) -> tuple[Storage, str] | None:
    """The file that a submitted setting names, with the submitted credentials. This needs no context."""
    spark = (jvm := _jvm()).org.apache.spark
    conf = spark.SparkConf()
    if not conf.contains(setting):
        return None
    return locate_in_jvm(conf.get(setting), jvm, spark.deploy.SparkHadoopUtil.get().newConfiguration(conf))


def fail_yarn_application(status: int, cause: str) -> None:
    """If this driver is YARN's application master, end it with the cause as the diagnostics that spark-submit prints.

    Spark's own would be "User application exited with status N", and there is no public way to give others.
    """
    if "SPARK_YARN_STAGING_DIR" not in os.environ or "CONTAINER_ID" not in os.environ:
        return
    logging.disable()  # The JVM may be gone before it has answered, and Py4J would log a traceback.
    with suppress(Py4JError):
        jvm = _jvm()
        jvm.System.err.println(cause)  # Of a master that has not yet registered, YARN quotes the JVM's stderr.
        companion = getattr(getattr(jvm.org.apache.spark.deploy.yarn, "ApplicationMaster$"), "MODULE$")
        master = getattr(companion, "org$apache$spark$deploy$yarn$ApplicationMaster$$master")()
        master.finish(jvm.org.apache.hadoop.yarn.api.records.FinalApplicationStatus.FAILED, status, cause)


def _submitted_context(settings: Settings) -> SparkContext:
    jvm, conf = _jvm(), SparkConf()
    for key, value in (JOB_CONF | dict(settings.conf)).items():
        conf.setIfMissing(key, value)
    has_own_logging = any(
        jvm.System.getProperty(name) for name in ("log4j.configurationFile", "log4j2.configurationFile")
    )
    has_own_logging |= bool(jvm.Thread.currentThread().getContextClassLoader().getResource("log4j2.properties"))
    if not has_own_logging and not settings.verbose:
        conf.setIfMissing("spark.log.level", "FATAL")
        # The setting alone takes effect only after the context has logged its start. Spark sets up its
        # logging on first use, which would undo the level, so have that happen now.
        getattr(getattr(jvm.org.apache.spark.util, "Utils$"), "MODULE$").log()
        log4j = jvm.org.apache.logging.log4j
        log4j.core.config.Configurator.setRootLevel(log4j.Level.toLevel(conf.get("spark.log.level")))
    return SparkContext(conf=conf)


def _own_context(settings: Settings, log: IO[bytes] | None) -> SparkContext:
    if not shutil.which("java") and "JAVA_HOME" not in os.environ:
        raise InputError("Spark needs Java 17 or later, and there is none. Install it, or set JAVA_HOME.")
    options = dict(settings.conf)
    master = settings.master or options.get("spark.master", "local[*]")
    is_local = master.startswith("local")
    if is_local:
        os.environ["PYSPARK_PYTHON"] = sys.executable  # Workers need the packages that this Python has.
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        if not has_cached_kernels():
            logging.getLogger(__name__).info("this run also compiles the kernels, which later runs will reuse")
    options = JOB_CONF | (local_conf(settings) if is_local else {}) | options | {"spark.master": master}
    conf = SparkConf().setAll(list(options.items()))
    try:  # Only a gateway that is launched by hand can send the JVM's output elsewhere.
        return SparkContext(conf=conf, gateway=launch_gateway(conf, {"stdout": log or 2, "stderr": log}))
    except Exception as error:
        said = (
            os.pread(log.fileno(), 400, 0).decode(errors="replace")
            if log and not hasattr(error, "java_exception")
            else ""
        )
        cause = without_secrets(" ".join(said.split()) or str(getattr(error, "java_exception", error)))
        raise InputError(
            f"Spark did not start ({cause}). Check --master, --conf and Java; --verbose shows more."
        ) from None
