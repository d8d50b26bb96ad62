"""Which stage is running: bars on a terminal, log lines anywhere else, and names in the Spark UI."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession
from rich import progress as bars
from rich.console import Console

logger = logging.getLogger("tfidf_spark")


class Progress(logging.Handler):
    """Times a run's stages, and shows them and the library's log on stderr."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: dict[str, float] = {}
        self.spark: SparkSession | None = None
        self._started = time.perf_counter()
        self._bars = bars.Progress(
            bars.SpinnerColumn(finished_text="✓"),
            bars.TextColumn("{task.description}"),
            bars.BarColumn(),
            bars.TimeElapsedColumn(),
            console=Console(stderr=True),
            disable=not sys.stderr.isatty(),
            redirect_stdout=False,
            refresh_per_second=4,
        )

    def __enter__(self) -> "Progress":
        logger.addHandler(self)
        logger.setLevel(logging.INFO)
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()
        logger.removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if self._bars.disable:
            print(time.strftime("%Y-%m-%d %H:%M:%S"), record.getMessage(), file=sys.stderr, flush=True)
        elif not hasattr(record, "has_bar"):
            self._bars.console.print(record.getMessage(), style="dim", markup=False, highlight=False)

    def all_seconds(self) -> dict[str, float]:
        """Seconds by stage, and in total."""
        seconds = self.seconds | {"total": time.perf_counter() - self._started}
        return {name: round(value, 2) for name, value in seconds.items()}

    @contextmanager
    def stage(self, name: str, about: str) -> Iterator[None]:
        """Run a stage under this name."""
        logger.info(about, extra={"has_bar": True})
        started, bar, has_ended = (time.perf_counter(), self._bars.add_task(about, total=None), threading.Event())
        if self.spark:
            self.spark.sparkContext.setJobDescription(f"tfidf-spark: {about}")
        follower = threading.Thread(target=self._follow, args=(bar, has_ended), daemon=True)
        follower.start()
        try:
            yield
        finally:
            has_ended.set()
            follower.join()
        self._bars.update(bar, total=1, completed=1)
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - started

    def _follow(self, bar: bars.TaskID, has_ended: threading.Event) -> None:
        """Show how many tasks of the running Spark stages are done."""
        while self.spark and not self._bars.disable and not has_ended.wait(0.5):
            tracker = self.spark.sparkContext.statusTracker()
            if running := list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))):
                # Half a task more, so that the bar does not end before its stage does.
                done, tasks = (sum(each.numCompletedTasks for each in running), sum(each.numTasks for each in running))
                self._bars.update(bar, completed=done + 0.5, total=tasks + 1)
