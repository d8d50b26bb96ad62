"""An Airflow DAG that adds each day's documents to the similar documents of the day before.

It needs apache-airflow-providers-apache-spark, a Spark connection `spark_default`, a checkout of tfidf-spark in which
`make package` has been run, and one full run for the day before the first.
"""

from datetime import UTC, datetime, timedelta

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG
from airflow.timetables.interval import CronDataIntervalTimetable

PROJECT, LAKE = "/opt/tfidf-spark", "s3a://lake"

with DAG(
    "similar_documents",
    # A day's run starts when that day is over, and `ds` is that day.
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
    start_date=datetime(2027, 1, 1, tzinfo=UTC),
    catchup=True,  # Each day builds on the one before, so none may be skipped.
    max_active_runs=1,
) as dag:
    SparkSubmitOperator(
        task_id="extend",
        name="tfidf-spark",
        application=f"{PROJECT}/jobs/run_tfidf.py",
        application_args=[
            LAKE + "/docs/day={{ ds }}",
            LAKE + "/similar/{{ ds }}",
            "--extend",
            LAKE + "/similar/{{ macros.ds_add(ds, -1) }}",
            "--overwrite",  # This makes a retry harmless.
        ],
        deploy_mode="cluster",
        properties_file=f"{PROJECT}/conf/spark-cluster.conf",
        archives=f"{PROJECT}/dist/environment.tar.gz#environment",
        conf={"spark.tfidf.statusFile": LAKE + "/status/similar/{{ ds }}.json"},
        depends_on_past=True,
        retries=2,
        retry_delay=timedelta(minutes=5),
    )
