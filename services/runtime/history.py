"""The log from its beginning, for questions about past moments."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from nats.aio.client import Client

from contracts import events
from contracts.evolve import evolve
from contracts.state import State
from services.runtime import feed, streams


async def moments(connection: Client) -> AsyncGenerator[tuple[State, events.AnyEvent], None]:
    """Each event so far, with the state just before it. It is one state, changed in place."""
    state = State()
    async with aclosing(feed.read(connection, streams.LOG)) as log:
        async for stored in log:
            event = events.decode(stored.subject, stored.data)
            yield state, event
            evolve(state, event)
