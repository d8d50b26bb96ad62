"""One Spark session for all tests that need one. With TFIDF_TEST_CONNECT=1 it is a Spark Connect session."""

import os
import sys
from itertools import count

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.leafNodeDefaultParallelism": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        # A file system that is not `file:`, with no further jar: viewfs://lake/data is a local folder.
        "spark.hadoop.fs.viewfs.mounttable.lake.link./data": tmp_path_factory.getbasetemp().as_uri(),
    }
    builder = SparkSession.builder.config(map=options)
    if os.environ.get("TFIDF_TEST_CONNECT"):
        builder = builder.config("spark.connect.grpc.binding.address", "127.0.0.1").remote("local[2]")
    else:
        builder = builder.master("local[2]")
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
    from tfidf_spark.job.run import run_stages
    from tfidf_spark.job.words import words_stages

    numbers = count()

    def run_job(source, output=None, words=False, **options):
        if isinstance(source, list):
            source = write_parquet(tmp_path / f"input{next(numbers)}.parquet", source)
        output = output or tmp_path / f"output{next(numbers)}"
        kind, stages = ("words", words_stages) if words else ("documents", run_stages)
        return output, execute(kind, stages, str(source), str(output), options, spark)

    return run_job
