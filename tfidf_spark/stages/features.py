"""Vectors in MLlib's type."""

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column
from pyspark.sql import functions as F

from tfidf_spark.dataflow.frames import schema_of

_SPARSE = 0


def mllib_vector(size: int, name: str) -> Column:
    """The columns `indices` and `values` as a sparse vector, without the entries past `size`.

    JSON is Spark's one way to build that type with no row-wise UDF. It spells floats so that they read back equal.
    """
    indices = F.filter("indices", lambda index: index < size)
    values = F.slice("values", F.lit(1), F.size(indices))
    parts = (F.lit(_SPARSE).alias("type"), F.lit(size).alias("size"), indices.alias("indices"), values.alias("values"))
    vector = F.from_json(F.to_json(F.struct(F.struct(*parts).alias("vector"))), schema_of(vector=VectorUDT()))["vector"]
    # Later stages, such as VectorAssembler, take the size from here rather than run a job for the first row.
    return vector.alias(name, metadata={"ml_attr": {"num_attrs": size}})
