"""Any Agent Client Protocol agent as a ticket's worker."""

import asyncio
from importlib import import_module

from services.executor.rounds import Round


async def work(round: Round, agent: str) -> None:
    """The protocol's library takes a second to load, so only those who use it do."""
    await round.assignment.models.traits()  # Two threads must not import pydantic at once.
    worker = await asyncio.to_thread(import_module, f"{__name__}.worker")
    await worker.work(round, agent)
