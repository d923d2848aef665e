"""Which files differ from the base after a step.

In a large directory git takes far longer to say than most steps take. There it looks while the
model thinks, and the next step's result has the answer.
"""

import asyncio

from services.runner.checkout import Checkout


class Changes:
    def __init__(self) -> None:
        self._look: asyncio.Task[tuple[str, ...]] | None = None

    async def now(self, checkout: Checkout, base: str) -> tuple[str, ...]:
        self.forget()
        return await checkout.changed_files(base)

    def lately(self, checkout: Checkout, base: str) -> tuple[str, ...] | None:
        """What the last look saw, if it has ended since the last step. Never waits."""
        look = self._look
        if look and not look.done():
            return None
        self._look = asyncio.create_task(checkout.changed_files(base))
        return look.result() if look else None

    def forget(self) -> None:
        """So that no older answer follows a newer one. Killing git would leave its lock."""
        self._look = None
