"""The command's progress: bars on a terminal, and log lines anywhere else."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from tfidf_spark.dataflow.session import context_of
from tfidf_spark.job.timeline import Timeline, logger


class Progress(Timeline, logging.Handler):
    """A timeline that shows its stages, and the library's log, on stderr."""

    def __init__(self) -> None:
        Timeline.__init__(self)
        logging.Handler.__init__(self)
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
        elif not hasattr(record, "is_stage"):
            self._bars.console.print(record.getMessage(), style="dim", markup=False, highlight=False)

    @contextmanager
    def stage(self, name: str, about: str) -> Iterator[None]:
        bar, has_ended = self._bars.add_task(about, total=None), threading.Event()
        follower = threading.Thread(target=self._follow, args=(bar, has_ended), daemon=True)
        follower.start()
        try:
            with super().stage(name, about):
                yield
        finally:
            has_ended.set()
            follower.join()
        self._bars.update(bar, total=1, completed=1)

    def _follow(self, bar: bars.TaskID, has_ended: threading.Event) -> None:
        """Show how many tasks of the running Spark stages are done."""
        context = self.spark and context_of(self.spark)
        while context and not self._bars.disable and not has_ended.wait(0.5):
            tracker = context.statusTracker()
            if running := list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))):
                # Half a task more, so that the bar does not end before its stage does.
                done, tasks = (sum(each.numCompletedTasks for each in running), sum(each.numTasks for each in running))
                self._bars.update(bar, completed=done + 0.5, total=tasks + 1)
