"""Makes a cancelled task really end on Python 3.11.

There, `asyncio.wait_for` drops a cancellation that arrives together with its result. nats-py waits
for every reply that way, so a stopped worker or service could go on for ever.
"""

import asyncio
import sys
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")

_wait_for = asyncio.wait_for


async def _wait_for_unless_cancelled(fut: Awaitable[T], timeout: float | None) -> T:
    task = asyncio.current_task()
    assert task is not None
    requests = task.cancelling()
    try:
        return await _wait_for(fut, timeout)
    finally:
        if task.cancelling() > requests:
            raise asyncio.CancelledError


def mend_wait_for() -> None:
    if sys.version_info < (3, 12):
        asyncio.wait_for = _wait_for_unless_cancelled  # type: ignore[assignment]
