"""Ingest as a source sees it: somewhere durable to put deliveries and read positions."""

from collections.abc import Awaitable, Callable

import msgspec
from nats.aio.msg import Msg

from contracts import ids
from contracts.state import State
from services.runtime import streams
from services.runtime.redaction import redact
from services.runtime.service import Service


class Delivery(msgspec.Struct, frozen=True):
    source: str
    thread: str
    body: str


class SourceIntake:
    def __init__(self, service: Service, source: str) -> None:
        self._service = service
        self._source = source

    @property
    def state(self) -> State:
        return self._service.state

    async def store(self, thread: str, delivery: bytes) -> None:
        stored = Delivery(self._source, thread, redact(delivery.decode()))
        data = msgspec.msgpack.encode(stored)
        await streams.store(self._service.connection, f"inbox.{self._source}", data)

    async def is_known(self, trigger_id: str) -> bool:
        return await self._service.log.find(trigger_id) is not None

    async def position(self, name: str) -> str | None:
        connection = self._service.connection
        stored = await streams.fetch(connection, streams.POSITIONS, self._position_subject(name))
        return stored.data.decode() if stored else None

    async def set_position(self, name: str, value: str) -> None:
        await streams.store(self._service.connection, self._position_subject(name), value.encode())

    async def answer(self, handler: Callable[[bytes], Awaitable[bytes]]) -> None:
        async def respond(request: Msg) -> None:
            await request.respond(await handler(request.data))

        subject = f"ask.ingest.{self._source}"
        await self._service.connection.subscribe(subject, queue="ingest", cb=respond)

    def set_problem(self, problem: str | None) -> None:
        if problem:
            self._service.problems[self._source] = redact(problem)
        else:
            self._service.problems.pop(self._source, None)

    def _position_subject(self, name: str) -> str:
        return f"position.{self._source}.{ids.digest(name)}"
