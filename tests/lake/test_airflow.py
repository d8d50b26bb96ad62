"""The example DAG loads in Airflow, and its command line is one that the job takes."""

import json
import subprocess

import pytest

from tests.lake.servers import TOOLS
from tests.support import ROOT
from tfidf_spark.cli import build_parser

pytestmark = pytest.mark.lake
RENDER = """
import json, runpy, sys
from airflow.sdk.execution_time import macros

dag = runpy.run_path(sys.argv[1])["dag"]
dag.validate()
(task,) = dag.tasks
task.render_template_fields({"ds": "2027-03-01", "macros": macros})
print(json.dumps(task._get_hook()._build_spark_submit_command(task.application)))
"""


def test_the_example_dag(tmp_path):
    environment = {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "yarn"}),
        "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "false",
        "SCARF_ANALYTICS": "false",
        "DO_NOT_TRACK": "1",
        "OPENLINEAGE_DISABLED": "true",
    }
    call = [TOOLS / "airflow/bin/python", "-c", RENDER, ROOT / "examples/airflow/similar_documents.py"]
    printed = subprocess.run(call, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    command = json.loads(printed.splitlines()[-1])
    job = command.index("/opt/tfidf-spark/jobs/run_tfidf.py")
    spark = dict(zip(command[1:job:2], command[2:job:2], strict=True))
    assert (spark["--master"], spark["--deploy-mode"]) == ("yarn", "cluster")
    assert (ROOT / spark["--properties-file"].removeprefix("/opt/tfidf-spark/")).is_file()
    parsed = build_parser().parse_args(["run", *command[job + 1 :]])
    assert (parsed.input, parsed.output, parsed.extend) == (
        "s3a://lake/docs/day=2027-03-01",
        "s3a://lake/similar/2027-03-01",
        "s3a://lake/similar/2027-02-28",
    )
