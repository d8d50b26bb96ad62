"""Reading corpora as people keep them. `sources.py` finds the files, and `corpus.py` reads them in one of three ways.

- `spark_formats.py`: tables and other sources that Spark reads by itself.
- `columnar/`: Parquet, ORC and Arrow.
- `text_formats.py`: CSV, JSON and plain text. `file_tasks.py` gives each task its files. There `parsing.py` passes them
  through `decoding.py` to a reader: `delimited.py`, `json_records.py` or `plain.py`. `findings.py` sums up the rest.
"""
