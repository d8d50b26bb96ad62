"""The parent of a local session's Python workers: PySpark's own, with the libraries imported once for all."""

import gc
import sys
from importlib import import_module

if __name__ == "__main__":
    # Spark puts a zipped PySpark first, which has no compiled files. The installed one is the same code.
    sys.path[:] = [path for path in sys.path if not path.endswith((".zip", ".jar"))]
    gc.disable()
    for name in ("pandas", "pyspark.worker", "tfidf_spark.pipeline", "tfidf_spark.output.tables"):
        import_module(name)
    import_module("numba.core.registry").cpu_target.target_context.refresh()
    gc.freeze()  # A worker collects garbage after each task, and need not look through these again.
    gc.enable()
    import_module("pyspark.daemon").manager()
