"""The job inside a session that is not its own, classic or Spark Connect."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyspark.sql import functions as F

from tests import brute
from tests.support import SAMPLE, pairs_in, rows, vectors_in, write_parquet
from tfidf_spark.cli import main


def test_the_command_publishes_and_leaves_the_session_as_it_was(spark, tmp_path, capsys):
    before = spark.sql("SET").collect()
    with ThreadPoolExecutor(1) as platform:  # A platform may run it in any thread.
        assert platform.submit(main, ["run", str(SAMPLE), str(tmp_path / "out"), "--report"]).result() == 0
    assert pairs_in(tmp_path / "out") == brute.pairs(vectors_in(tmp_path / "out/vectors"))
    assert spark.sql("SET").collect() == before
    assert main(["run", str(SAMPLE), str(tmp_path / "other"), "--conf", "spark.sql.shuffle.partitions=1"]) == 2
    assert "running already" in capsys.readouterr().err


@pytest.mark.slow
def test_an_increment_and_dedupe_from_parquet(spark, tmp_path):
    first, batch = (
        write_parquet(tmp_path / "a.parquet", ["oak elm", "fir"]),
        write_parquet(tmp_path / "b.parquet", ["fir"] * 2, [3, 4]),
    )
    assert main(["run", str(first), str(tmp_path / "1")]) == 0
    assert main(["run", str(batch), str(tmp_path / "2"), "--extend", str(tmp_path / "1")]) == 0
    assert pairs_in(tmp_path / "2") == brute.pairs(vectors_in(tmp_path / "2/vectors")) != []
    assert main(["dedupe", str(batch), str(tmp_path / "3")]) == 0
    assert rows(tmp_path / "3/documents") == [(3, "fir")]


def test_a_run_that_fails_cancels_no_other_job(spark, tmp_path):
    started, may_end = tmp_path / "started", tmp_path / "may_end"

    def wait(number):
        started.touch()
        while not may_end.exists():
            time.sleep(0.05)
        return number

    found = []
    other = threading.Thread(
        target=lambda: found.extend(spark.range(0, 1, 1, 1).select(F.udf(wait, "long")("id")).collect())
    )
    other.start()
    try:
        while other.is_alive() and not started.exists():
            time.sleep(0.05)
        twice = write_parquet(tmp_path / "in.parquet", ["oak", "elm"], [7, 7])
        assert main(["run", str(twice), str(tmp_path / "out")]) == 2
    finally:
        may_end.touch()
        other.join()
    assert found == [(0,)]
