"""Real stores and catalogs, the job through spark-submit, and one session that makes tables and tries variants."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pyarrow.parquet as pq
import pyspark
import pytest

from tests import brute
from tests.lake import servers
from tests.lake.servers import KEY, QUICK_JVM, REGION, SECRET, TOOLS
from tests.support import ROOT, made_up_texts

SPARK_HOME = Path(pyspark.__file__).parent
JARS = TOOLS / f"jars/spark-{pyspark.__version__.rpartition('.')[0]}"
TEXTS = dict(enumerate((f"{text} w{number % 7}" for number, text in enumerate(made_up_texts(60))), 1))
DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}


def jars(*words):
    return sorted(str(jar) for jar in JARS.iterdir() if re.match("|".join(words), jar.name))


def assert_pairs_of(texts, pairs, k=3):
    """Brute force gives the same pairs for these texts. `pairs` is an Arrow table."""
    found = sorted((int(row["id"]), row["rank"], row["score"]) for row in pairs.to_pylist())
    expected = sorted((key, rank, score) for key, _, rank, score in brute.pairs(brute.textbook_vectors(texts)[1], k))
    assert [row[:2] for row in found] == [row[:2] for row in expected]
    assert [row[2] for row in found] == pytest.approx([row[2] for row in expected], abs=1e-9)


@pytest.fixture(scope="session", autouse=True)
def environment():
    """No client may look for real credentials, a region or a metadata service."""
    properties = subprocess.run(
        [
            Path(os.environ["JAVA_HOME"], "bin/java") if "JAVA_HOME" in os.environ else "java",
            "-XshowSettings",
            "-version",
        ],
        capture_output=True,
        text=True,
        check=True,
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "HADOOP_", "YARN_", "SPARK_"))]:
            patch.delenv(name)
        for name, value in {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "JAVA_HOME": re.search("java.home = (.*)", properties.stderr)[1],
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_HOME": str(SPARK_HOME),
            "SPARK_LOCAL_IP": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        yield dict(os.environ)


class S3:
    """The bucket `lake`, as Arrow and as Spark reach it."""

    def __init__(self, endpoint, client):
        self.endpoint, self.client = endpoint, client
        settings = {
            "endpoint": endpoint,
            "endpoint.region": REGION,
            "path.style.access": "true",
            "change.detection.mode": "none",  # With its ETag check, S3A cannot copy SeaweedFS's multipart uploads.
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "access.key": KEY,
            "secret.key": SECRET,
        }
        self.conf = {f"spark.hadoop.fs.s3a.{key}": value for key, value in settings.items()}

    def table(self, path):
        return pq.read_table(f"lake/{path}", filesystem=self.client)

    def read(self, path):
        return self.client.open_input_stream(f"lake/{path}").read()

    def has(self, path):
        return self.client.get_file_info(f"lake/{path}").is_file


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with servers.s3_server(tmp_path_factory.mktemp("s3")) as (endpoint, client):
        yield S3(endpoint, client)


@pytest.fixture(scope="session")
def postgres():
    with servers.postgres_server() as url:
        yield url


@pytest.fixture(scope="session")
def iceberg(s3, postgres):
    """The catalog `ice`, kept in PostgreSQL, whose tables are on s3:// through Iceberg's own client."""
    settings = {
        "type": "jdbc",
        "uri": postgres,
        "jdbc.schema-version": "V1",
        "jdbc.user": KEY,
        "jdbc.password": SECRET,
        "warehouse": "s3://lake/iceberg",
        "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        "client.region": REGION,
        "s3.endpoint": s3.endpoint,
        "s3.path-style-access": "true",
        "s3.access-key-id": KEY,
        "s3.secret-access-key": SECRET,
    }
    catalog = "spark.sql.catalog.ice"
    return {catalog: "org.apache.iceberg.spark.SparkCatalog"} | {f"{catalog}.{k}": v for k, v in settings.items()}


@pytest.fixture(scope="session")
def metastore(tmp_path_factory):
    return tmp_path_factory.mktemp("hive") / "metastore_db"


@pytest.fixture(scope="session")
def lake(s3, iceberg, metastore, tmp_path_factory):
    """A session with every connector."""
    from pyspark.sql import SparkSession

    from tfidf_spark.job.session import JOB_CONF, local_conf
    from tfidf_spark.settings import Settings

    options = JOB_CONF | local_conf(Settings()) | s3.conf | iceberg | DELTA
    options["spark.sql.extensions"] += ",org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
    options |= {
        "spark.driver.memory": "2g",
        "spark.driver.defaultJavaOptions": f"{QUICK_JVM} -Dderby.stream.error.file={metastore.parent}/derby.log",
        # Iceberg's copy of the AWS SDK comes last, so that it cannot stand in for the version that Hadoop needs.
        "spark.driver.extraClassPath": os.pathsep.join(jars("(?!iceberg-aws)") + jars("iceberg-aws")),
        "spark.hadoop.javax.jdo.option.ConnectionURL": f"jdbc:derby:{metastore};create=true",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.catalog.by_path": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.by_path.type": "hadoop",
        "spark.sql.catalog.by_path.warehouse": "s3a://lake/by_path",
        "spark.sql.shuffle.partitions": "2",
        "spark.databricks.delta.snapshotPartitions": "1",
    }
    session = SparkSession.builder.master("local[2]").config(map=options).enableHiveSupport().getOrCreate()
    yield session
    session.stop()


class Job:
    """A spark-submit that has been started."""

    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def log(self):
        return self._log.read_text()

    def ends_with(self, status):
        assert self.process.wait(1800) == status, self.log[-8000:]
        return self.log


@pytest.fixture
def submit(environment, tmp_path):
    """Start the job as the docs do, in the test's temporary folder."""
    numbers = count()

    def start(
        *arguments, conf, spark=("--properties-file", ROOT / "conf/spark-local.conf"), connectors=(), **variables
    ):
        conf = {"spark.driver.defaultJavaOptions": QUICK_JVM} | conf
        command = [SPARK_HOME / "bin/spark-submit", *spark]
        command += ["--driver-class-path", os.pathsep.join(jars(*connectors))] if connectors else []
        command += [part for key, value in conf.items() for part in ("--conf", f"{key}={value}")]
        command += [ROOT / "jobs/run_tfidf.py", *arguments]
        log, env = tmp_path / f"submit{next(numbers)}.log", environment | {"SPARK_SUBMIT_OPTS": QUICK_JVM} | variables
        env = {name: value for name, value in env.items() if value is not None}
        return Job(started.enter_context(servers.running(command, log, cwd=tmp_path, env=env)), log)

    with ExitStack() as started:
        yield start
