"""The runner, through the executor's client: a new ticket's directory, beside a worktree."""

import asyncio
import itertools
import subprocess
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

from tests.bench.report import Report, seconds_for
from tests.runner.rig import rig
from tests.support.processes import started
from tests.support.repositories import git

REPEATS = 3
LARGE = 50_000


def make_forge(path, files):
    path.mkdir()
    git(path, "init", "--bare", "-b", "main")
    stream = ["commit refs/heads/main\ncommitter T <t@example.com> 0 +0000\ndata 0\n"]
    for number in range(files):
        text = f"def function_{number}():\n    return {number}\n" * 25
        stream.append(f"M 644 inline p{number // 50}/m{number}.py\ndata {len(text)}\n{text}\n")
    command = ["git", "-C", path, "fast-import", "--quiet"]
    subprocess.run(command, input="".join(stream).encode(), check=True)


def is_working(process):
    """All but the holder of a sandbox."""
    with suppress(psutil.NoSuchProcess):
        return process.name() != "cat"
    return True


async def measure(report, folder, files):
    make_forge(folder / "forge", files)
    names, times = (f"T-{number}" for number in itertools.count()), defaultdict(list)
    async with rig(folder, roles=()) as at:

        async def worktree():
            name = next(names)
            tree = ("worktree", "add", "-b", name, str(folder / name), "main")
            await asyncio.to_thread(git, at.forge, *tree)

        async def at_rest(*workers):
            """With no command left, the next spare directory is made."""
            await asyncio.gather(*(worker.stop() for worker in workers))
            launcher, quiet = runner.child("launcher.py"), 0
            while quiet < 3:
                await asyncio.sleep(0.1)
                is_busy = sum(map(is_working, launcher.children())) > 1  # One waits for an order.
                quiet = 0 if is_busy else quiet + 1

        with started(at.system.config_path, "serve", "runner") as runner:
            first = at.worker(next(names))
            times["first"].append(await seconds_for(first.begin()))
            await at_rest(first)
            for _ in range(REPEATS):
                worker = at.worker(next(names))
                times["worktree"].append(await seconds_for(worktree()))
                times["ticket"].append(await seconds_for(worker.begin()))
                await worker.write("write", "new.py", "1")
                times["commit"].append(await seconds_for(worker.save()))
                times["round"].append(await seconds_for(worker.begin()))
                await at_rest(worker)
            times["worktrees"].append(await seconds_for(asyncio.gather(worktree(), worktree())))
            both = asyncio.gather(*(at.prepared(next(names)) for _ in range(2)))
            times["tickets"].append(await seconds_for(both))
    no_slower = 1 if files == LARGE else None
    for figure, ours, theirs, goal in (
        ("A new ticket's directory", "ticket", "worktree", no_slower),
        ("Two new tickets at once", "tickets", "worktrees", no_slower),
        ("The first ticket, with the mirror", "first", "worktree", None),
    ):
        baseline = ("`git worktree add`", times[theirs])
        report.add(f"{figure}, {files:,} files", times[ours], "s", beside=baseline, at_most=goal)
    report.add(f"A commit, {files:,} files", times["commit"], "s")
    report.add(f"Preparing a later round, {files:,} files", times["round"], "s")


async def main():
    with Report("runner") as report:
        for files in (LARGE // 10, LARGE):
            with tempfile.TemporaryDirectory() as folder:
                await measure(report, Path(folder), files)


if __name__ == "__main__":
    asyncio.run(main())
