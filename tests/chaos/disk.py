"""A file system that can be made full. Use it only in a mount namespace of your own."""

import asyncio
import errno
import os
import shutil
import subprocess
import tempfile
from contextlib import asynccontextmanager, contextmanager

_BYTES = 2 * 2**30
_SLACK_BYTES = 8 * 2**20
"""A tmpfs cannot shrink below what it holds, and that is still growing."""


def _mount(folder, options):
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "chaos", folder], check=True)


@contextmanager
def mounted(folder):
    folder.mkdir()
    _mount(folder, f"size={_BYTES}")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@asynccontextmanager
async def full(folder):
    """Whatever is freed meanwhile is taken too."""
    size = shutil.disk_usage(folder).used + _SLACK_BYTES
    await asyncio.to_thread(_mount, folder, f"remount,size={size}")
    with tempfile.TemporaryFile(dir=folder) as ballast:
        _take_what_is_free(ballast)
        taking = asyncio.create_task(_keep_taking(ballast))
        try:
            yield
        finally:
            taking.cancel()
    await asyncio.to_thread(_mount, folder, f"remount,size={_BYTES}")


async def _keep_taking(ballast):
    while True:
        await asyncio.sleep(0.05)
        _take_what_is_free(ballast)


def _take_what_is_free(file):
    space = os.fstatvfs(file.fileno())
    try:
        if free := space.f_bavail * space.f_frsize:
            os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, free)
    except OSError as error:
        assert error.errno == errno.ENOSPC  # A service took some of it first.
