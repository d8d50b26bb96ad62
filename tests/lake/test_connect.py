"""The command as a Spark Connect client, whose server reads and writes S3."""

import os
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pyspark
import pytest

from tests.cluster.conftest import free_port
from tests.lake import servers
from tests.lake.conftest import SPARK_HOME, TEXTS, assert_pairs_of, jars
from tests.lake.test_s3 import FEWER, S3A, files_in, table_of

pytestmark = [pytest.mark.lake, pytest.mark.skipif(pyspark.__version__ < "4", reason="Spark Connect needs 4.0")]


def test_a_client_publishes_and_overwrites(s3, environment, tmp_path):
    port, log = free_port(), tmp_path / "server.log"
    conf = s3.conf | {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.connect.grpc.binding.port": port}
    conf |= {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false", "spark.sql.shuffle.partitions": 2}
    server = [SPARK_HOME / "bin/spark-submit", "--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    server += ["--master", "local[2]", "--driver-class-path", os.pathsep.join(jars(*S3A))]
    server += [part for key, value in conf.items() for part in ("--conf", f"{key}={value}")]
    query = f"?region={servers.REGION}&endpoint_override={s3.endpoint.removeprefix('http://')}&scheme=http"
    with servers.running([*server, "spark-internal"], log, cwd=tmp_path, env=environment):
        for texts in (TEXTS, FEWER):  # The client waits until the server answers.
            pq.write_table(table_of(texts), "lake/connect/in/docs.parquet", filesystem=s3.client)
            call = [
                sys.executable,
                "-m",
                "tfidf_spark",
                "run",
                f"s3a://lake/connect/in{query}",
                f"s3a://lake/connect/out{query}",
            ]
            call += ["--master", f"sc://127.0.0.1:{port}", "--top-k", "3", "--overwrite"]
            job = subprocess.run(call, capture_output=True, text=True, env=environment, cwd=Path.cwd())
            assert job.returncode == 0, job.stderr + log.read_text()[-3000:]
            assert_pairs_of(texts, s3.table("connect/out/pairs"))
    assert [name for name in files_in(s3, "connect") if not name.endswith(".parquet")] == [
        "out/_SUCCESS",
        "out/_manifest.json",
    ]
