"""Parquet, ORC and Arrow: `footers.py` reads each schema, `used_columns.py` checks them, `scans.py` reads the rows."""

from tfidf_spark.reading.columnar.scans import file_groups, read_columnar

__all__ = ["file_groups", "read_columnar"]
