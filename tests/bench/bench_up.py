"""How soon `up` is ready, and what it costs while nothing happens."""

import statistics
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.processes import started, wait_until
from tests.support.system import write_config

STARTS = 3
IDLE_SECONDS = 30


def cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def label(process):
    words = process.cmdline()
    return words[words.index("serve") + 1] if "serve" in words else Path(words[0]).name


def main():
    with tempfile.TemporaryDirectory() as folder:
        config, ready, loaded = write_config(Path(folder), {}), [], []
        for start in range(STARTS):
            began = time.monotonic()
            with started(config, "up") as up:
                ready.append(time.monotonic() - began)
                # It can say so only once litellm is loaded.
                wait_until(lambda: "There is no key" in up.output)
                loaded.append(time.monotonic() - began)
                if start == STARTS - 1:
                    measure_idle(up)
    print(f"ready in {statistics.median(ready):.2f} s (goal: under 5)")
    print(f"able to call a model in {statistics.median(loaded):.2f} s")


def measure_idle(up):
    time.sleep(3)
    processes = {"up": psutil.Process(up.pid)} | {label(each): each for each in up.descendants()}
    before = {name: cpu_seconds(each) for name, each in processes.items()}
    time.sleep(IDLE_SECONDS)
    rows = {
        name: (each.memory_full_info().pss / 1e6, (cpu_seconds(each) - before[name]) / IDLE_SECONDS)
        for name, each in processes.items()
    }
    rows["all"] = tuple(map(sum, zip(*rows.values(), strict=True)))
    for name, (megabytes, share) in rows.items():
        print(f"{name:12} {megabytes:4.0f} MB PSS  {share:.2%} of a core")
    print("goal: under 450 MB and 1%")


if __name__ == "__main__":
    main()
