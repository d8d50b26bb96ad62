"""One Spark session for all tests that need one. TFIDF_TEST_SESSION says which:

job       the command's own settings, in local mode (the default)
plain     a caller's session with Spark's defaults, in local mode
cluster   the same with two executors, each a process of its own
connect   the same over Spark Connect
"""

import os
import sys
from itertools import count

import pytest
from hypothesis import HealthCheck, settings

SESSION = os.environ.get("TFIDF_TEST_SESSION", "job")

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    from tfidf_spark.job.session import JOB_CONF, local_conf
    from tfidf_spark.settings import Settings

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    loopback = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1", "spark.ui.enabled": "false"}
    options = JOB_CONF | local_conf(Settings()) if SESSION == "job" else loopback
    options |= {
        "spark.driver.memory": "2g",
        # Tests are short, so a JVM that compiles little finishes first.
        "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        # A file system that is not `file:`, with no further jar: viewfs://lake/data is a local folder.
        "spark.hadoop.fs.viewfs.mounttable.lake.link./data": tmp_path_factory.getbasetemp().as_uri(),
    }
    builder = SparkSession.builder.config(map=options)
    if SESSION == "connect":
        builder = builder.config("spark.connect.grpc.binding.address", "127.0.0.1").remote("local[2]")
    else:
        builder = builder.master("local-cluster[2,1,1024]" if SESSION == "cluster" else "local[2]")
    session = builder.getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def on_lake(tmp_path_factory):
    """The viewfs URI of a temporary path."""
    return lambda path: f"viewfs://lake/data/{path.relative_to(tmp_path_factory.getbasetemp())}"


@pytest.fixture
def docs(spark):
    """A DataFrame of texts, with ids from 1."""
    return lambda *texts: spark.createDataFrame(list(enumerate(texts, 1)), "id long, text string")


@pytest.fixture
def run(spark, tmp_path):
    """Run the job in the shared session on a path or a list of texts. Gives the output folder and its manifest."""
    from tests.support import write_parquet
    from tfidf_spark.job.execute import execute

    numbers = count()

    def run_job(source, output=None, words=False, dedupe=False, **options):
        if isinstance(source, list):
            source = write_parquet(tmp_path / f"input{next(numbers)}.parquet", source)
        output = output or tmp_path / f"output{next(numbers)}"
        kind = "words" if words else "dedupe" if dedupe else "documents"
        return output, execute(kind, str(source), str(output), options, spark).manifest

    return run_job
