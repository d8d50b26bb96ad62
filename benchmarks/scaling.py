"""How time and traffic grow over three doublings: python -m benchmarks.scaling CORPUS COMMAND [options]."""

import json
import math
import sys
import tempfile
from pathlib import Path

from benchmarks.corpora import sampled, saved
from benchmarks.harness import ours


def bytes_moved(events: Path) -> int:
    """All that tasks read: from the input, from blocks that executors hold, and from shuffles."""
    total = 0
    for line in next(events.iterdir()).read_text().splitlines():
        if metrics := json.loads(line).get("Task Metrics"):
            shuffled = metrics["Shuffle Read Metrics"]
            total += (
                metrics["Input Metrics"]["Bytes Read"] + shuffled["Local Bytes Read"] + shuffled["Remote Bytes Read"]
            )
    return total


def main() -> None:
    corpus, command, options = sampled(sys.argv[1], sys.maxsize).select(["id", "text"]), sys.argv[2], sys.argv[3:]
    measured = []
    with tempfile.TemporaryDirectory() as name:
        for rows in (len(corpus) // 8, len(corpus)):
            (events := Path(name, f"events{rows}")).mkdir()
            log = {"enabled": "true", "dir": events, "compress": "false", "rolling.enabled": "false"}
            flags = [f"--conf=spark.eventLog.{key}={value}" for key, value in log.items()]
            own = ours(
                saved(corpus[:rows], Path(name, "in.parquet")), Path(name, "out"), *options, *flags, command=command
            )
            measured.append((own.seconds, bytes_moved(events)))
            print(f"{rows:>10,} documents {own} {measured[-1][1] / 1e9:6.1f} GB moved", flush=True)
    seconds, moved = (math.log(large / small, 8) for small, large in zip(*measured, strict=True))
    print(f"time grows as N^{seconds:.2f}, and bytes moved as N^{moved:.2f}")


if __name__ == "__main__":
    main()
