"""The runner, through the executor's client: a new ticket's directory, a command, a stop."""

import asyncio
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.runner.rig import living, rig, unique_seconds
from tests.support.processes import started
from tests.support.repositories import git

ROUNDS = 3


def make_forge(path, files):
    path.mkdir()
    git(path, "init", "--bare", "-b", "main")
    stream = ["commit refs/heads/main\ncommitter T <t@example.com> 0 +0000\ndata 0\n"]
    for number in range(files):
        text = f"def function_{number}():\n    return {number}\n" * 25
        stream.append(f"M 644 inline p{number // 50}/m{number}.py\ndata {len(text)}\n{text}\n")
    command = ["git", "-C", path, "fast-import", "--quiet"]
    subprocess.run(command, input="".join(stream).encode(), check=True)


async def seconds_for(work):
    begun = time.perf_counter()
    await work
    return time.perf_counter() - begun


async def measure(folder, files):
    make_forge(folder / "forge", files)
    times = {}
    async with rig(folder, roles=()) as at:
        with started(at.system.config_path, "serve", "runner") as runner:
            times["first ticket, with the mirror"] = [await seconds_for(at.prepared("T-0"))]
            await at.worker("T-0").stop()
            for number in range(1, ROUNDS + 1):
                worker, mark = at.worker(f"T-{number}"), unique_seconds()
                tree = ("worktree", "add", "-b", f"w{number}", str(folder / f"w{number}"), "main")
                steps = {
                    "git worktree add": asyncio.to_thread(git, at.forge, *tree),
                    "new ticket": worker.begin(),
                    "first command": worker.run(f"for n in $(seq 20); do sleep {mark} & done"),
                    "later command": worker.run("true"),
                    "write": worker.write("write", "new.py", "1"),
                    "read": worker.read("new.py"),
                    "commit": worker.save(),
                    "next round": worker.begin(),
                    "stop, to no living process": worker.stop(),
                }
                await at.system.until(lambda: not runner.child("bwrap"), 600)
                for name, step in steps.items():
                    times.setdefault(name, []).append(await seconds_for(step))
                assert not living(mark)
            await at.system.until(lambda: not runner.child("bwrap"), 600)
            together = (seconds_for(at.prepared(f"T-{name}")) for name in "ab")
            times["second of two at once"] = [max(await asyncio.gather(*together))]
    print(f"{files} files{'median':>28}{'worst':>10}")
    for name, each in times.items():
        print(f"  {name:30}{statistics.median(each) * 1000:7.0f} ms{max(each) * 1000:7.0f} ms")


async def main():
    for files in (50, 50_000):
        folder = Path(tempfile.mkdtemp())
        try:
            await measure(folder, files)
        finally:
            shutil.rmtree(folder)


if __name__ == "__main__":
    asyncio.run(main())
