"""spark-submit [spark options] jobs/run_tfidf.py INPUT OUTPUT [options]"""

import sys

from tfidf_spark.cli import main
from tfidf_spark.job.outcome import with_outcome_reported

if __name__ == "__main__":
    sys.exit(with_outcome_reported(lambda: main(["run", *sys.argv[1:]])))
