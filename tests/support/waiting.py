import asyncio
import time


async def eventually(ask, seconds=60):
    """The first true answer of an async function. `System.until` waits for the log instead."""
    deadline = time.monotonic() + seconds
    while not (value := await ask()):
        assert time.monotonic() < deadline, "It never came about."
        await asyncio.sleep(0.05)
    return value
