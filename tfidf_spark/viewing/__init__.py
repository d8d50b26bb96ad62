"""Looking at a finished output, with no Spark."""
