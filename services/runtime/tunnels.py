"""Streams to a ticket's sandbox over the broker: a long-lived command's stdio, and a port.

Both wait out a runner that is offline. What passes through them is not redacted.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager, closing, suppress
from typing import Any

from contracts import runner as wire
from services.runtime.hands import Hands, RunnerOffline, RunnerRefused, ask

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_RETRY_SECONDS = 1.0
_LINE_BYTES = 64 * 1024**2


@asynccontextmanager
async def attached(
    hands: Hands,
    job: str,
    command: str,
    *,
    variables: Mapping[str, str] | None = None,
    timeout_seconds: float = wire.JOB_SECONDS,
) -> AsyncIterator[Streams]:
    """Starts a job, and gives its stdout and stdin. Use a new id each time.

    `hands.wait` has its exit code and stderr, and `hands.kill` ends it. Leaving closes its stdin.
    """
    work = wire.Shell(command, timeout_seconds, dict(variables or {}), streamed=True)
    await ask(hands.connection, hands.runner, wire.Start(hands.ticket, job, work, 0))
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=theirs, limit=_LINE_BYTES)
    with closing(writer):
        async with _beside(_splice(hands, job, lambda: asyncio.open_connection(sock=ours))):
            yield reader, writer


@asynccontextmanager
async def forwarded(
    hands: Hands, connect: Callable[[], Awaitable[Streams]], port: int = 0
) -> AsyncIterator[int]:
    """Gives a port on the sandbox's loopback, whose connections lead to whatever `connect` opens.

    It lasts as long as that sandbox does.
    """
    reply = await ask(
        hands.connection, hands.runner, wire.Listen(hands.ticket, port), wire.LONGEST_WAIT_SECONDS
    )
    if not isinstance(reply, wire.Listening):
        raise RunnerRefused("failed", f"The runner {hands.runner} opened no port.")
    async with _beside(_accept(hands, reply.port, connect)):
        yield reply.port


@asynccontextmanager
async def _beside(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _accept(hands: Hands, port: int, connect: Callable[[], Awaitable[Streams]]) -> None:
    known: tuple[str, ...] = ()
    async with asyncio.TaskGroup() as connections:
        while reply := await _insist(hands, wire.Accept(hands.ticket, port, known)):
            if isinstance(reply, wire.Listening):
                for channel in set(reply.channels) - set(known):
                    connections.create_task(_splice(hands, channel, connect))
                known = reply.channels


async def _splice(hands: Hands, channel: str, connect: Callable[[], Awaitable[Streams]]) -> None:
    try:
        with suppress(OSError):
            reader, writer = await connect()
            with closing(writer):
                async with _beside(_receive(hands, channel, writer)):
                    await _send(hands, channel, reader)
                    # Having no more to say is not having no more to hear.
                    await writer.wait_closed()
    finally:
        await hands.tell(wire.HangUp(hands.ticket, channel))


async def _send(hands: Hands, channel: str, reader: asyncio.StreamReader) -> None:
    offset = 0
    while True:
        data = await reader.read(wire.CHUNK_BYTES)
        if not await _insist(hands, wire.Send(hands.ticket, channel, offset, data)) or not data:
            return
        offset += len(data)


async def _receive(hands: Hands, channel: str, writer: asyncio.StreamWriter) -> None:
    offset = 0
    with closing(writer), suppress(OSError):
        while reply := await _insist(hands, wire.Receive(hands.ticket, channel, offset)):
            if not (isinstance(reply, wire.Chunk) and reply.data):
                return
            writer.write(reply.data)
            await writer.drain()
            offset += len(reply.data)


async def _insist(hands: Hands, request: wire.ChannelRequest) -> wire.Reply | None:
    """None if the runner refuses."""
    while True:
        try:
            reply = await ask(hands.connection, hands.runner, request, wire.LONGEST_WAIT_SECONDS)
        except RunnerOffline:
            await asyncio.sleep(_RETRY_SECONDS)
        except RunnerRefused:
            return None
        else:
            if not isinstance(reply, wire.Running):
                return reply
