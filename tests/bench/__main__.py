"""Runs the benchmarks that are named, or all, each in a process of its own."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

from tests.bench.long_log import LOGS


def main(names):
    known = sorted(f.stem.removeprefix("bench_") for f in Path(__file__).parent.glob("bench_*.py"))
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"There is no benchmark `{unknown[0]}`: choose from {', '.join(known)}.")
    # The projector's goes first, since it leaves the projections that others need.
    chosen, failed = sorted(names or known, key=lambda name: name != "projector"), []
    shutil.rmtree(LOGS, ignore_errors=True)
    for name in chosen:
        print(f"== {name}", flush=True)
        began = time.monotonic()
        if subprocess.run([sys.executable, "-m", f"tests.bench.bench_{name}"]).returncode:
            failed.append(name)
        print(f"== {name} took {time.monotonic() - began:.0f} s", flush=True)
    shutil.rmtree(LOGS, ignore_errors=True)
    if failed:
        sys.exit(f"Did not finish: {', '.join(failed)}.")


main(sys.argv[1:])
