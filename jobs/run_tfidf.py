"""spark-submit [spark options] jobs/run_tfidf.py INPUT OUTPUT [options]"""

import sys

from tfidf_spark.cli import main
from tfidf_spark.job.outcome import with_outcome_reported

if __name__ == "__main__":
    # A notebook takes any exit, even with status 0, for a failure.
    if status := with_outcome_reported(lambda: main(["run", *sys.argv[1:]])):
        sys.exit(status)
