"""`python -m tfidf_spark`."""

import sys

from tfidf_spark.cli import main

sys.exit(main())
