"""The state for a command, which has none of its own: a service's snapshot, read onwards."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from nats.aio.client import Client

from contracts import events
from contracts.evolve import evolve
from contracts.state import State
from services.runtime import history, snapshots
from services.runtime.reader import Reader
from services.runtime.settings import Settings


async def _from_snapshot(connection: Client, settings: Settings, not_after: int | None) -> Reader:
    reader = Reader(connection, snapshots.path_of(settings, "projector"))
    await reader.load_snapshot(not_after)
    return reader


async def current_state(connection: Client, settings: Settings) -> State:
    start = await _from_snapshot(connection, settings, None)
    async for _, event in history.read(connection, start.applied):
        evolve(start.state, event)
    return start.state


async def onwards(
    connection: Client, settings: Settings, after: int
) -> AsyncGenerator[tuple[events.AnyEvent, State], None]:
    """Each event after this sequence number, for ever, with the state that it left."""
    start = await _from_snapshot(connection, settings, after)
    async with aclosing(history.follow(connection, start.applied)) as log:
        async for seq, event in log:
            evolve(start.state, event)
            if seq > after:
                yield event, start.state
