"""The daily commands, each from its start to its exit, on a usual and a long log."""

import tempfile
import time
from pathlib import Path

from tests.bench.long_log import LARGE, USUAL, with_log
from tests.bench.report import Report
from tests.support.processes import Process, superagent, wait_until

REPEATS = 5
_LONGEST_START_SECONDS = 900
DAILY = {
    "status": ("status",),
    "show": ("show", "T-7"),
    "search": ("search", "login timeout"),
    "sql": ("sql", "SELECT stage, count(*) FROM tickets GROUP BY ALL"),
    "log": ("log",),
    "resume": ("resume",),
}


def milliseconds(config, *words):
    began = time.perf_counter()
    done = superagent(config, *words)
    assert done.returncode == 0, done.stdout + done.stderr
    return 1000 * (time.perf_counter() - began)


def measure(config):
    with Process(config, "up") as up, tempfile.TemporaryDirectory() as folder:
        # Until litellm has loaded, `up` keeps a core busy.
        for words in (" is ready.", "There is no key"):
            wait_until(lambda words=words: words in up.output, _LONGEST_START_SECONDS)
        times = {
            f"`{name}`": [milliseconds(config, *words) for _ in range(REPEATS)]
            for name, words in DAILY.items()
        }
        times["`backup`"] = [milliseconds(config, "backup", Path(folder) / "backup.zip")]
        up.stop()
    times["`show` with `up` stopped"] = [milliseconds(config, "show", "T-7") for _ in range(3)]
    return times


def main():
    usual, large = measure(with_log(USUAL)), measure(with_log(LARGE))
    with Report("commands") as report:
        report.add("`--version`", [milliseconds(None, "--version") for _ in range(REPEATS)], "ms")
        for name, times in large.items():
            beside = (f"{USUAL:,} events", usual[name])
            report.add(f"{name} at {LARGE:,} events", times, "ms", beside=beside)


if __name__ == "__main__":
    main()
