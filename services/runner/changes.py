"""Which files differ from the base after a step.

Most steps only read, and after those the last answer stands. In a large directory git takes far
longer to say than most steps take. There it looks while the model thinks, and the next step's
result has the answer.
"""

import asyncio
from pathlib import Path

from services.runner.checkout import Checkout, Listing
from services.runner.writes import Writes

# Whatever matters in `.git` also shows in its index or its refs.
_OF_NO_MATTER = frozenset({".git/objects/", ".git/logs/", ".git/watched/"})


class Changes:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._look: asyncio.Task[tuple[str, ...]] | None = None
        self._lock = asyncio.Lock()
        self._writes = Writes()
        self._last: tuple[str, Listing] | None = None  # With its base. True until the next write
        self._ignored: frozenset[str] = frozenset()
        self._can_watch = True

    async def now(self, checkout: Checkout, base: str) -> tuple[str, ...]:
        self.forget()
        return await self._list(checkout, base)

    def lately(self, checkout: Checkout, base: str) -> tuple[str, ...] | None:
        """What the last look saw, if it has ended since the last step. Never waits."""
        look = self._look
        if look and not look.done():
            return None
        self._look = asyncio.create_task(self._list(checkout, base))
        return look.result() if look else None

    def forget(self) -> None:
        """So that no older answer follows a newer one. Killing git would leave its lock."""
        self._look = None

    async def close(self) -> None:
        self.forget()
        async with self._lock:
            self._writes.stop()

    async def _list(self, checkout: Checkout, base: str) -> tuple[str, ...]:
        async with self._lock:
            if self._last and self._last[0] == base and not self._writes.any():
                return self._last[1].files
            self._last, skipped = None, self._ignored
            if self._can_watch:
                watching = asyncio.to_thread(
                    self._writes.watch, self._folder, skipped | _OF_NO_MATTER
                )
                self._can_watch = await watching
            if (listing := await checkout.changes(base)) is None:
                return ()
            self._ignored = listing.ignored_folders
            self._can_watch |= self._ignored != skipped
            if skipped <= self._ignored:
                self._last = base, listing
            return listing.files
