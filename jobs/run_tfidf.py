"""spark-submit [spark options] jobs/run_tfidf.py INPUT OUTPUT [options]"""

import sys

from tfidf_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
