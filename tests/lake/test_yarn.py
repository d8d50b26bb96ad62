"""The documented command in cluster mode, on YARN with its stock limits, from HDFS to HDFS."""

import json
import re

import pyarrow.parquet as pq
import pytest

from tests.lake import servers
from tests.lake.conftest import SPARK_HOME, TEXTS, assert_pairs_of
from tests.support import ROOT, write_parquet

pytestmark = pytest.mark.lake


@pytest.fixture(scope="module")
def hadoop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hadoop")
    with servers.hadoop_cluster(folder) as (hdfs, path):
        hdfs.copyFromLocalFile(
            path(str(write_parquet(folder / "in.parquet", [*TEXTS.values()]))), path("/in/a.parquet")
        )
        yield folder, hdfs, path


@pytest.fixture
def on_yarn(hadoop, submit):
    spark = ["--master", "yarn", "--deploy-mode", "cluster", "--properties-file", ROOT / "conf/spark-cluster.conf"]
    spark += ["--archives", f"{ROOT}/dist/environment.tar.gz#environment"]
    conf = {
        "spark.yarn.jars": f"local:{SPARK_HOME}/jars/*",  # As on a cluster whose nodes have Spark.
        "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": "127.0.0.1",
        "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
        "spark.executor.defaultJavaOptions": servers.QUICK_JVM,
        "spark.ui.enabled": "false",
        # No executor has registered when the job is planned.
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.maxExecutors": 1,
        "spark.tfidf.statusFile": "/status.json",
    }
    variables = {"HADOOP_CONF_DIR": str(hadoop[0] / "conf"), "PYSPARK_PYTHON": None, "PYTHONPATH": None}
    return lambda *arguments: submit(*arguments, conf=conf, spark=spark, **variables)


def fetched(hadoop, name, folder):
    _, hdfs, path = hadoop
    hdfs.copyToLocalFile(False, path(f"/{name}"), path(str(folder / name)), True)
    return folder / name


def test_a_run_replaces_a_private_folder_and_keeps_it_private(hadoop, on_yarn, tmp_path):
    _, hdfs, path = hadoop
    hdfs.mkdirs(path("/similar/out"))
    hdfs.setPermission(path("/similar/out"), hdfs.getFileStatus(path("/")).getPermission().valueOf("drwxr-x---"))
    on_yarn("hdfs:///in", "/similar/out", "--top-k", 3).ends_with(0)
    similar = fetched(hadoop, "similar", tmp_path)
    assert_pairs_of(TEXTS, pq.read_table(similar / "out/pairs"))
    assert [each.name for each in similar.iterdir()] == ["out"]
    assert hdfs.getFileStatus(path("/similar/out")).getPermission().toString() == "rwxr-x---"
    assert json.loads(fetched(hadoop, "status.json", tmp_path).read_text())["state"] == "succeeded"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["/missing", "/out"], "does not exist. Check the path."), (["/in", "/out", "--top-kk", 3], "--top-kk")],
    ids=["in the session", "before the session"],
)
def test_a_failure_reaches_the_scheduler_with_its_cause_after_one_attempt(hadoop, on_yarn, tmp_path, arguments, cause):
    log = on_yarn(*arguments).ends_with(1)
    status = json.loads(fetched(hadoop, "status.json", tmp_path).read_text())
    assert (status["state"], status["exit_status"]) == ("failed", 2)
    assert cause in status["cause"]
    assert status["cause"] in log
    application = re.search(r"application(_\d+_\d+)", log)[1]
    assert set(re.findall(rf"appattempt{application}_(\d+)", (hadoop[0] / "log").read_text())) == {"000001"}
