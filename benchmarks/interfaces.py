"""One job by the command, by spark-submit on a standalone cluster, and by `tfidf_spark.run` in a plain session.

The cluster is that of the tests: two workers of one core, with `make package`'s archive. Starting Spark is left out.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import manifest_of, measure, ours

_PLAIN_SESSION = """
import sys, tfidf_spark
from pyspark.sql import SparkSession
loopback = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1", "spark.ui.enabled": "false"}
SparkSession.builder.master("local[*]").config(map=loopback).getOrCreate()
tfidf_spark.run(*sys.argv[1:])
"""


def main() -> None:
    from tests.cluster.conftest import standalone_cluster

    corpus = Path(sys.argv[1]).resolve()
    subprocess.run(["make", "package"], check=True, stdout=subprocess.DEVNULL)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours(corpus, folder / "command")
        measure(sys.executable, "-c", _PLAIN_SESSION, corpus, folder / "tfidf_spark.run")
        with standalone_cluster(folder) as cluster:
            cluster.run(corpus, folder / "spark-submit")
        stages = {way: manifest_of(folder / way)["seconds"] for way in ("command", "tfidf_spark.run", "spark-submit")}
    totals = {way: seconds["total"] - seconds.get("start", 0) for way, seconds in stages.items()}
    for way, total in totals.items():
        print(f"{way:<16}{total:6.1f} s, {total / totals['command']:.2f} times the command  {stages[way]}")


if __name__ == "__main__":
    main()
