"""One directory made ahead of need, for a repository that is slow to check out or to install.

No worker has touched it, so it can become a ticket's directory or the place where checks run.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any, Generic, TypeVar

import structlog

from services.runner import disk

logger = structlog.get_logger()

T = TypeVar("T")


class Spare(Generic[T]):
    def __init__(
        self, root: Path, spawn: Callable[[Coroutine[Any, Any, Any]], asyncio.Task[Any]]
    ) -> None:
        self._root = root
        self._spawn = spawn
        self._making: asyncio.Task[T | None] | None = None
        self._is_outdated = False

    def replenish(self, make: Callable[[Path], Awaitable[T]]) -> None:
        if self._making is None:
            self._making = self._spawn(self._make(make))

    def discard(self) -> None:
        self._is_outdated = self._making is not None

    async def move_to(self, root: Path) -> T | None:
        """Returns what its maker did, or None if there is no spare."""
        if (making := self._making) is None:
            return None
        await asyncio.wait([making])  # Half made is still ahead of starting again.
        if making is not self._making:
            return None
        made = None if self._is_outdated else making.result()
        self._making, self._is_outdated = None, False
        if made is not None:
            self._root.rename(root)
        return made

    async def _make(self, make: Callable[[Path], Awaitable[T]]) -> T | None:
        try:
            await disk.remove(self._root)
            return await make(self._root)
        except Exception as error:  # Whoever needs a directory will meet it again, and tell.
            logger.warning("no spare directory", error=str(error))
            return None
