"""Whole processes, timed and watched."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil


class Measured(NamedTuple):
    seconds: float
    peak_bytes: int  # Of the process and its children together.

    def __str__(self) -> str:
        return f"{self.seconds:7.1f} s {self.peak_bytes / 2**30:5.1f} GiB"


def measure(*command: object, timeout: float | None = None) -> Measured:
    """Run a command to its end. Past the timeout it is stopped, and its time is infinite."""
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    with tempfile.TemporaryFile() as log:
        started, peak = time.perf_counter(), 0
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment)
        for tick in range(sys.maxsize):
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.05)
                break
            with suppress(psutil.Error):
                if tick % 20 == 0:
                    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
                    peak = max(peak, sum(each.memory_info().rss for each in family))
                if timeout and time.perf_counter() - started > timeout:
                    for each in family:
                        each.kill()
                    return Measured(float("inf"), peak)
        seconds = time.perf_counter() - started
        if process.returncode:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read().decode()[-3000:]}")
    return Measured(seconds, peak)


def module(*arguments: object, timeout: float | None = None) -> Measured:
    return measure(sys.executable, "-m", *arguments, timeout=timeout)


def ours(corpus: object, output: Path, *options: object, command: str = "run") -> Measured:
    return module("tfidf_spark", command, corpus, output, "--overwrite", *options)


def manifest_of(output: Path) -> Any:
    return json.loads((output / "_manifest.json").read_text())
