"""`make chaos`: the long run. It needs a mount namespace of its own for `--full-disks`."""

import argparse
import asyncio
import secrets
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.disk import mounted
from tests.chaos.run import Plan, run

_SECONDS_BETWEEN_LINES = 30


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    sizes = {"tickets": 200, "triggers": 10_000, "kills": 500, "pauses": 30, "full-disks": 0}
    for name, size in {**sizes, "nodes": 1, "pause-seconds": 10}.items():
        parser.add_argument(f"--{name}", type=int, default=size)
    plan = Plan(**vars(parser.parse_args()))
    folder, told = Path(tempfile.mkdtemp(prefix="chaos-")), time.monotonic()
    print(f"{plan}\nIn {folder}", flush=True)

    def tell(size):
        nonlocal told
        if time.monotonic() - told > _SECONDS_BETWEEN_LINES:
            told = time.monotonic()
            print(size, flush=True)

    if plan.full_disks:
        with mounted(folder / "disk") as disk:
            outcome = asyncio.run(run(plan, folder, disk=disk, tell=tell))
            if outcome.faults:
                shutil.copytree(disk / "state" / "broker", folder / "state" / "broker")
    else:
        outcome = asyncio.run(run(plan, folder, tell=tell))
    print(outcome.size, dict(sorted(outcome.done.items())), *outcome.faults, sep="\n")
    if outcome.faults:
        sys.exit(f"{len(outcome.faults)} faults with --seed {plan.seed}. All is kept in {folder}.")
    shutil.rmtree(folder)
    print("No fault.")


main()
