"""Ends a long-running command on a signal."""

import asyncio
import os
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

_SECONDS_TO_STOP = 20
_Result = TypeVar("_Result")


async def until_signalled(work: Coroutine[Any, Any, _Result]) -> _Result | None:
    """The first signal cancels the work. Ending at once is safe too, so nothing may delay it
    for long, and a second Ctrl-C does not wait."""
    loop, task = asyncio.get_running_loop(), asyncio.create_task(work)

    def stop(number: signal.Signals) -> None:
        if not task.cancelling():
            task.cancel()
            loop.call_later(_SECONDS_TO_STOP, os._exit, 1)
        elif number == signal.SIGINT:
            os._exit(128 + number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            loop.add_signal_handler(number, stop, number)
    await asyncio.wait([task])
    return None if task.cancelled() else task.result()
