"""A standalone master with two workers on loopback. Their own Python lacks the package, and they have no home."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyspark
import pytest

from tests.support import ROOT

SPARK_HOME = Path(pyspark.__file__).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()


class Cluster:
    def __init__(self, folder):
        self.folder, self.port, self.started = folder, free_port(), []
        path = os.pathsep.join([str(Path(sys.base_prefix, "bin")), "/usr/bin", "/bin"])
        self.environment = {
            "PATH": path,
            "HOME": "/dev/null",
            "SPARK_HOME": str(SPARK_HOME),
            "SPARK_LOCAL_IP": "127.0.0.1",
        }
        self.environment |= {"SPARK_SCALA_VERSION": "2.13", "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
        self.environment |= {name: os.environ[name] for name in ["JAVA_HOME"] if name in os.environ}

    def start(self):
        assert subprocess.run(
            ["python3", "-c", "import tfidf_spark"], env=self.environment, cwd=self.folder, capture_output=True
        ).returncode
        self._daemon("master.Master", "--port", self.port)
        while True:
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", self.port)):
                break
            assert self.started[0].poll() is None, (self.folder / "0.log").read_text()
            time.sleep(0.2)
        for name in "ab":
            self._daemon("worker.Worker", "--cores", 1, "--memory", "2g", "--work-dir", self.folder / name, self.url)

    @property
    def url(self):
        return f"spark://127.0.0.1:{self.port}"

    def _daemon(self, name, *arguments):
        command = [
            SPARK_HOME / "bin/spark-class",
            f"org.apache.spark.deploy.{name}",
            "--host",
            "127.0.0.1",
            "--webui-port",
            0,
            *arguments,
        ]
        with (self.folder / f"{len(self.started)}.log").open("w") as log:
            self._popen(command, stdout=log, stderr=log)

    def _popen(self, command, **options):
        self.started.append(psutil.Popen(list(map(str, command)), env=self.environment, cwd=self.folder, **options))
        return self.started[-1]

    def submit(self, *arguments, spark=()):
        """Start the documented spark-submit line. Its log can be read from `stdout`."""
        settings = {
            "spark.pyspark.driver.python": sys.executable,
            "spark.executor.cores": 1,
            "spark.executor.memory": "2g",
            "spark.driver.host": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.sql.shuffle.partitions": 16,
        }
        command = [
            SPARK_HOME / "bin/spark-submit",
            "--master",
            self.url,
            "--properties-file",
            ROOT / "conf/spark-cluster.conf",
        ]
        command += ["--archives", f"{ROOT}/dist/environment.tar.gz#environment", *spark]
        command += [part for key, value in settings.items() for part in ("--conf", f"{key}={value}")]
        return self._popen(
            [*command, ROOT / "jobs/run_tfidf.py", *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *arguments, **options):
        job = self.submit(*arguments, **options)
        log = job.communicate(timeout=1800)[0]
        assert job.returncode == 0, log

    def executors(self):
        return [child for worker in self.started[1:3] for child in worker.children()]


@contextmanager
def standalone_cluster(folder):
    cluster = Cluster(folder)
    try:
        cluster.start()
        yield cluster
    finally:
        for process in reversed(cluster.started):
            kill_tree(process)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with standalone_cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started
