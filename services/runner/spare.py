"""One directory of each repository is made ahead of need, and waits in its sandbox.

No worker has touched it, so it can become a ticket's directory or the place where checks run.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any, NamedTuple

import structlog

from services.runner import disk
from services.runner.record import Installed
from services.runner.sandbox import Sandbox

logger = structlog.get_logger()


class Untouched(NamedTuple):
    """A directory and its sandbox. With no `commit`, the directory is still empty."""

    sandbox: Sandbox
    commit: str = ""
    mirror_version: str = ""
    installed: Installed = Installed()
    is_large: bool = False


class Spare:
    def __init__(
        self, root: Path, spawn: Callable[[Coroutine[Any, Any, Any]], asyncio.Task[Any]]
    ) -> None:
        self._root = root
        self._spawn = spawn
        self._making: asyncio.Task[Untouched | None] | None = None

    def replenish(self, make: Callable[[Path], Awaitable[Untouched]]) -> None:
        if self._making is None:
            self._making = self._spawn(self._make(make))

    async def move_to(self, root: Path) -> Untouched | None:
        if (making := self._making) is None:
            return None
        await asyncio.wait([making])  # Half made is still ahead of starting again.
        if making is not self._making:
            return None
        self._making = None
        if made := making.result():
            try:
                made.sandbox.move_to(root)
            except OSError:  # Someone has deleted it.
                await made.sandbox.close()
                return None
        return made

    async def close(self) -> None:
        if making := self._making:
            self._making = None
            making.cancel()
            await asyncio.wait([making])
            if not making.cancelled() and (made := making.result()):
                await made.sandbox.close()

    async def _make(self, make: Callable[[Path], Awaitable[Untouched]]) -> Untouched | None:
        try:
            await disk.remove(self._root)
            return await make(self._root)
        except Exception as error:  # Whoever needs a directory will meet it again, and tell.
            logger.warning("no spare directory", error=str(error))
            return None
