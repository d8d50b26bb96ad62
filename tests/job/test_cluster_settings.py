"""What the job makes of a cluster's settings, and what it tells a scheduler."""

import pytest

from tfidf_spark.dataflow.session import promised_cores
from tfidf_spark.job.outcome import one_line

DYNAMIC = {"master": "yarn", "executor.cores": "4", "dynamicAllocation.enabled": "true"}
LIMITED = DYNAMIC | {"dynamicAllocation.maxExecutors": "50"}


@pytest.mark.parametrize(
    ("settings", "cores"),
    [
        (LIMITED, 200),
        (LIMITED | {"task.cpus": "3"}, 50),
        (LIMITED | {"master": "spark://127.0.0.1:7077", "cores.max": "24", "task.cpus": "2"}, 12),
        (LIMITED | {"master": "local[2]"}, 0),
        (LIMITED | {"default.parallelism": "8"}, 0),
        (DYNAMIC, 64),
        (DYNAMIC | {"dynamicAllocation.maxExecutors": "10000"}, 64),
        ({"master": "yarn", "executor.instances": "3", "executor.cores": "4"}, 12),
        ({"master": "spark://127.0.0.1:7077", "executor.instances": "3"}, 0),
    ],
)
def test_the_cores_that_a_plan_counts_on(settings, cores):
    assert promised_cores({f"spark.{key}": value for key, value in settings.items()}.get) == cores


def test_a_long_failure_is_cut_to_its_first_line_and_its_root_cause():
    assert one_line("failed with X:\n  File a.py\nMemoryError: 3 GiB\n\n") == "failed with X: ... MemoryError: 3 GiB"
    assert one_line("tfidf-spark: No such table.") == "tfidf-spark: No such table."
    assert len(one_line("a" * 5000 + "\n" + "b" * 5000)) == 1005
