"""What Spark offers by itself, each as a job from Parquet to Parquet: python -m benchmarks.spark_peers WAY IN OUT."""

import sys
from collections.abc import Callable
from typing import Any

import psutil
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F


def mllib(corpus: DataFrame) -> DataFrame:
    from pyspark.ml.feature import IDF, CountVectorizer, RegexTokenizer

    words = RegexTokenizer(inputCol="text", outputCol="words", pattern=r"[\p{L}\p{N}]+", gaps=False).transform(corpus)
    counts = CountVectorizer(inputCol="words", outputCol="counts").fit(words).transform(words).select("id", "counts")
    counts.cache()  # It is read twice.
    return IDF(inputCol="counts", outputCol="vector").fit(counts).transform(counts).select("id", "vector")


def _unit_entries(corpus: DataFrame) -> DataFrame:
    words = F.explode(F.regexp_extract_all(F.lower("text"), F.lit(r"[\p{L}\p{N}]+"), 0)).alias("term")
    counts = corpus.select(F.monotonically_increasing_id().alias("id"), words).groupBy("id", "term").count()
    idf = counts.groupBy("term").agg(F.log10(corpus.count() / F.count("*")).alias("idf"))
    weighed = counts.join(F.broadcast(idf), "term").withColumn("weight", F.log10(F.col("count") + 1) * F.col("idf"))
    length = F.sqrt(F.sum(F.col("weight") ** 2).over(Window.partitionBy("id")))
    return weighed.where("weight > 0").select("id", "term", (F.col("weight") / length).alias("weight")).cache()


def _best_ten(pairs: DataFrame) -> DataFrame:
    return pairs.withColumn("rank", F.row_number().over(Window.partitionBy("id").orderBy(F.desc("score")))).where(
        "rank <= 10"
    )


def self_join(corpus: DataFrame) -> DataFrame:
    entries = _unit_entries(corpus)
    both = entries.join(entries.toDF("other", "term", "other_weight"), "term").where("id != other")
    return _best_ten(both.groupBy("id", "other").agg(F.sum(F.col("weight") * F.col("other_weight")).alias("score")))


def _numbered(entries: DataFrame, name: str) -> tuple[DataFrame, int]:
    numbers = entries.select(name).distinct().withColumn("number", F.row_number().over(Window.orderBy(name)) - 1)
    return entries.join(numbers, name), numbers.count()


def column_similarities(corpus: DataFrame) -> DataFrame:
    from pyspark.mllib.linalg import Vectors
    from pyspark.mllib.linalg.distributed import RowMatrix

    entries, size = _numbered(_unit_entries(corpus), "id")
    rows = entries.groupBy("term").agg(F.collect_list(F.struct("number", "weight")))
    found: Any = RowMatrix(rows.rdd.map(lambda row: Vectors.sparse(size, sorted(row[1])))).columnSimilarities()
    # Straight from the JVM's entries, so that no pair passes through Python.
    jvm: Any = corpus.sparkSession._jvm
    helper = jvm.org.apache.spark.mllib.api.python.PythonMLLibAPI()
    upper = DataFrame(helper.getMatrixEntries(found._java_matrix_wrapper._java_model), corpus.sparkSession)
    return _best_ten(upper.toDF("id", "other", "score").union(upper.select("j", "i", "value")))


def nearest_by_join(corpus: DataFrame) -> DataFrame:
    """Its vector functions take dense arrays only."""
    from pyspark.ml.functions import vector_to_array

    dense: Any = mllib(corpus).select("id", vector_to_array(F.col("vector"), "float32").alias("vector")).cache()
    score = F.expr("vector_cosine_similarity(vector, other_vector)")
    found = dense.nearestByJoin(dense.toDF("other", "other_vector"), score, 11, "exact", "similarity")
    return found.select("id", "other")  # type: ignore[no-any-return]


WAYS: dict[str, Callable[[DataFrame], DataFrame]] = {
    "bare": lambda corpus: corpus,
    "mllib": mllib,
    "self-join": self_join,
    "columnSimilarities": column_similarities,
    "nearestByJoin": nearest_by_join,
}


def main() -> None:
    way, source, output = sys.argv[1:]
    options: dict[str, Any] = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": f"{psutil.virtual_memory().total // 2 >> 20}m",
        "spark.sql.shuffle.partitions": 4 * psutil.cpu_count(),
        "spark.ui.enabled": False,
    }
    spark = SparkSession.builder.master("local[*]").config(map=options).getOrCreate()
    WAYS[way](spark.read.parquet(source)).write.mode("overwrite").parquet(output)


if __name__ == "__main__":
    main()
