"""The job on S3, through hadoop-aws."""

import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import tfidf_spark
from tests import brute
from tests.cluster.conftest import kill_tree
from tests.lake.conftest import TEXTS, assert_pairs_of
from tests.lake.servers import REGION

pytestmark = pytest.mark.lake
S3A = ("hadoop-aws", "aws-java-sdk-bundle", "bundle", "analyticsaccelerator", "spark-hadoop-cloud")
MAGIC = {
    "fs.s3a.committer.name": "magic",
    "spark.sql.sources.commitProtocolClass": "org.apache.spark.internal.io.cloud.PathOutputCommitProtocol",
    "spark.sql.parquet.output.committer.class": "org.apache.spark.internal.io.cloud.BindingParquetOutputCommitter",
}
FEWER = {key: text for key, text in TEXTS.items() if key <= 40}


def table_of(texts):
    return pa.table({"id": list(texts), "text": list(texts.values())})


def files_in(s3, folder):
    found = s3.client.get_file_info(fs.FileSelector(f"lake/{folder}", recursive=True))
    return sorted(each.path.removeprefix(f"lake/{folder}/") for each in found if each.is_file)


def look(s3, command, output, *arguments):
    uri = f"s3a://lake/{output}?region={REGION}&endpoint_override={s3.endpoint.removeprefix('http://')}&scheme=http"
    call = [sys.executable, "-m", "tfidf_spark", command, uri, *arguments, "--json"]
    return json.loads(subprocess.run(call, stdout=subprocess.PIPE, check=True).stdout)


@pytest.fixture(scope="module", autouse=True)
def inputs(s3):
    pq.write_table(table_of(TEXTS), "lake/in/parquet/docs.parquet", filesystem=s3.client)
    with s3.client.open_output_stream("lake/in/csv/docs.csv") as file:
        pyarrow.csv.write_csv(table_of(FEWER), file)
    with s3.client.open_output_stream("lake/in/json/new.jsonl.gz") as file:
        file.write(json.dumps({"id": 61, "text": TEXTS[5]}).encode())


def test_two_runs_at_once_and_then_an_increment_with_the_magic_committer(s3, submit):
    jobs = {
        k: submit(
            *("s3a://lake/in/parquet", "s3a://lake/nightly/1", "--top-k", k),
            conf=s3.conf | {"spark.tfidf.statusFile": f"s3a://lake/status/{k}.json"},
            connectors=S3A,
        )
        for k in (2, 3)
    }
    won, lost = sorted(jobs, key=lambda k: jobs[k].process.wait(1800))
    jobs[won].ends_with(0)
    jobs[lost].ends_with(2)
    assert json.loads(s3.read(f"status/{won}.json")) == {"state": "succeeded", "exit_status": 0, "cause": None}
    assert json.loads(s3.read(f"status/{lost}.json")) == {
        "state": "failed",
        "exit_status": 2,
        "cause": "tfidf-spark: OUTPUT s3a://lake/nightly/1 holds an earlier output. "
        "Add --overwrite, or choose another OUTPUT.",
    }
    assert_pairs_of(TEXTS, s3.table("nightly/1/pairs"), won)
    others = [name for name in files_in(s3, "nightly") if not name.endswith(".parquet")]
    assert others == ["1/_SUCCESS", "1/_manifest.json"]

    magic = {key.replace("fs.", "spark.hadoop.fs."): value for key, value in MAGIC.items()}
    increment = ("s3a://lake/in/json", "s3a://lake/nightly/2", "--extend", "s3a://lake/nightly/1")
    submit(*increment, conf=s3.conf | magic, connectors=S3A).ends_with(0)
    vectors = brute.textbook_vectors(TEXTS)[1]
    expected = [pair[1:3] for pair in brute.pairs(vectors | {61: vectors[5]}, won) if pair[0] == 61]
    assert sorted((each["id"], each["rank"]) for each in look(s3, "show", "nightly/2", "61")["neighbors"]) == expected
    assert {5, 61} <= {each["id"] for each in look(s3, "search", "nightly/2", TEXTS[5])}


def test_nothing_is_copied_and_a_swap_that_was_killed_is_finished_by_the_next_days_run(s3, submit, lake):
    def run_in_session(output):
        for key, value in MAGIC.items():
            lake.conf.set(key, value)
        tfidf_spark.run("s3a://lake/in/parquet", output, spark=lake, top_k=3)
        for key in MAGIC:
            lake.conf.unset(key)

    system = lake._jvm.org.apache.hadoop.fs.Path("s3a://lake/").getFileSystem(lake._jsc.hadoopConfiguration())
    before = system.getStorageStatistics().getLong("files_copied")
    run_in_session("s3a://lake/dated/1")
    assert system.getStorageStatistics().getLong("files_copied") == before
    assert_pairs_of(TEXTS, s3.table("dated/1/pairs"))

    conf = s3.conf | {"spark.tfidf.statusFile": "s3a://lake/status/killed.json"}
    job = submit("s3a://lake/in/csv", "s3a://lake/dated/1", "--top-k", 3, "--overwrite", conf=conf, connectors=S3A)
    while s3.has("dated/1/_SUCCESS"):
        assert job.process.poll() is None, job.log
    kill_tree(job.process)
    assert not s3.has("dated/1/_SUCCESS")
    assert json.loads(s3.read("status/killed.json"))["state"] == "running"

    run_in_session("s3a://lake/dated/2")
    assert system.getStorageStatistics().getLong("files_copied") > before
    assert_pairs_of(FEWER, s3.table("dated/1/pairs"))
    others = [name for name in files_in(s3, "dated") if not name.endswith(".parquet") or name.startswith(".")]
    assert others == ["1/_SUCCESS", "1/_manifest.json", "2/_SUCCESS", "2/_manifest.json"]
