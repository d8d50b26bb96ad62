"""Tables whose files hold more than their rows, and tables that only a catalog or a database knows."""

import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfidf_spark
from tests.lake.conftest import DELTA, TEXTS, assert_pairs_of
from tests.lake.servers import KEY, SECRET
from tests.support import rows
from tfidf_spark import InputError

pytestmark = pytest.mark.lake
CHANGED = {key: text for key, text in TEXTS.items() if key % 10} | {7: "w1 w2 rewritten"}


def create(lake, name, definition):
    lake.createDataFrame(list(TEXTS.items()), "id long, text string").coalesce(1).createOrReplaceTempView("texts")
    lake.sql(f"CREATE TABLE {name} {definition} AS SELECT * FROM texts")


def change(lake, name):
    lake.sql(f"DELETE FROM {name} WHERE id % 10 = 0")
    lake.sql(f"UPDATE {name} SET text = '{CHANGED[7]}' WHERE id = 7")


def pairs_of(lake, location, **options):
    pairs = tfidf_spark.run(location, spark=lake, top_k=3, **options).pairs
    return pa.Table.from_pylist([row.asDict() for row in pairs.collect()])


def iceberg_table(lake, name):
    """Makes and changes a table, so that deletes are in files of their own. Gives its first snapshot."""
    modes = "'write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read'"
    create(lake, name, f"USING iceberg TBLPROPERTIES ({modes})")
    (first,) = lake.table(f"{name}.snapshots").collect()
    change(lake, name)
    return str(first["snapshot_id"])


def test_iceberg_in_a_catalog_on_s3_with_no_hadoop_connector(lake, iceberg, submit, tmp_path):
    first = iceberg_table(lake, "ice.db.docs")
    job = submit("table:ice.db.docs", "out", "--top-k", 3, conf=iceberg, connectors=("iceberg", "postgresql"))
    job.ends_with(0)
    assert_pairs_of(CHANGED, pq.read_table(tmp_path / "out/pairs"))
    assert_pairs_of(TEXTS, pairs_of(lake, "table:ice.db.docs", read_option={"versionAsOf": first}))
    with pytest.raises(InputError, match="overlaps"):
        pairs_of(lake, "table:ice.db.docs", output="s3a://lake/iceberg/db/docs/similar")
    with pytest.raises(InputError, match=r"Iceberg format.*table:CATALOG"):
        pairs_of(lake, "s3a://lake/iceberg/db/docs")
    with pytest.raises(InputError, match="There is no table"):
        pairs_of(lake, "table:ice.db.missing")


def test_iceberg_by_path(lake):
    first, path = iceberg_table(lake, "by_path.db.docs"), "s3a://lake/by_path/db/docs"
    assert_pairs_of(CHANGED, pairs_of(lake, path, format="iceberg"))
    assert_pairs_of(TEXTS, pairs_of(lake, path, format="iceberg", read_option={"versionAsOf": first}))
    with pytest.raises(InputError, match="with format iceberg"):
        pairs_of(lake, path)


def test_delta_and_a_hive_table_in_a_metastore(lake, metastore, submit, tmp_path):
    path = str(tmp_path / "delta")
    create(lake, "changed", f"USING delta LOCATION '{path}' TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')")
    change(lake, "changed")
    assert_pairs_of(CHANGED, pairs_of(lake, path, format="delta"))
    assert_pairs_of(TEXTS, pairs_of(lake, "table:changed", read_option={"versionAsOf": "0"}))
    with pytest.raises(InputError, match="with format delta"):
        pairs_of(lake, path)

    create(lake, "in_hive", "STORED AS SEQUENCEFILE")
    # Derby admits one process, so the job gets a copy, and a hive-site.xml as its only hint to use Hive.
    copy = shutil.copytree(metastore, tmp_path / "copy", ignore=shutil.ignore_patterns("*.lck"))
    setting = f"<name>javax.jdo.option.ConnectionURL</name><value>jdbc:derby:{copy}</value>"
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/hive-site.xml").write_text(f"<configuration><property>{setting}</property></configuration>")
    submit(
        *("table:in_hive", "out", "--against", "table:changed", "--top-k", 1),
        conf=DELTA | {"spark.databricks.delta.snapshotPartitions": 1},
        connectors=["delta"],
        SPARK_CONF_DIR=str(tmp_path / "conf"),
    ).ends_with(0)
    assert rows(tmp_path / "out/vectors", "id") == [(key,) for key in TEXTS]
    assert rows(tmp_path / "out/against_vectors", "id") == [(key,) for key in CHANGED]
    best = dict(rows(tmp_path / "out/pairs", "id", "score"))
    assert {best[key] for key in CHANGED if key != 7} == {1}
    assert best[7] < 1


def test_postgresql_over_jdbc(lake, postgres, submit, tmp_path):
    options = {"url": postgres, "dbtable": "docs", "user": KEY, "password": SECRET, "driver": "org.postgresql.Driver"}
    lake.createDataFrame(list(TEXTS.items()), "id long, text string").write.format("jdbc").options(**options).save()
    options |= {"partitionColumn": "id", "lowerBound": "1", "upperBound": "60", "numPartitions": "2"}
    flags = [part for key, value in options.items() for part in ("--read-option", f"{key}={value}")]
    job = submit("-", "out", "--format", "jdbc", "--top-k", 3, *flags, conf={}, connectors=["postgresql"])
    assert SECRET not in job.ends_with(0) + (tmp_path / "out/_manifest.json").read_text()
    assert_pairs_of(TEXTS, pq.read_table(tmp_path / "out/pairs"))
    with pytest.raises(InputError, match="authentication failed"):
        pairs_of(lake, "-", format="jdbc", read_option=options | {"password": "mistyped"})
