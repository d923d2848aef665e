"""The runner's own use of the disk. Measuring and deleting never follow a link."""

import asyncio
import os
import uuid
from pathlib import Path

from services.runtime.files import write_whole


def store(path: Path, content: bytes) -> None:
    write_whole(path, content, durable=False)


def mark(path: Path) -> None:
    """Makes an empty file that outlasts a power cut."""
    with path.open("ab") as file:
        os.fsync(file.fileno())


async def used_bytes(folder: Path) -> int:
    words = (await _run("du", "-skx", "--", str(folder))).split()
    return int(words[0]) * 1024 if words else 0


async def remove(*folders: Path) -> None:
    """Only once their sandbox has ended. Each name is free at once, even if we crash halfway."""
    doomed = [
        str(folder.rename(folder.with_name(f".deleted-{uuid.uuid4().hex}")))
        for folder in folders
        if folder.exists()
    ]
    if doomed:
        # Some tools, Go among them, make their folders read-only.
        script = 'rm -rf -- "$@" || { chmod -R u+rwX -- "$@"; rm -rf -- "$@"; }'
        await _run("sh", "-c", script, "sh", *doomed)


async def _run(*command: str) -> bytes:
    process = await asyncio.create_subprocess_exec(
        *command,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
    )
    return (await process.communicate())[0]
