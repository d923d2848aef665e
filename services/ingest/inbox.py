"""Stored deliveries, worked off with threads side by side and each in order."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable

import msgspec
from faststream import AckPolicy
from faststream.nats import JStream
from faststream.nats.message import NatsMessage
from nats.aio.msg import Msg
from nats.js.api import ConsumerConfig

from contracts import ids
from services.runtime import streams
from services.runtime.connection import inbox_prefix, login
from services.runtime.service import Service
from services.sources.protocol import TryAgain

_ACK_SECONDS = 5
"""How soon another ingest, or this one restarted, takes over what a dead one held."""
_MOST_HELD = 5_000
MOST_WAITING_IN_A_THREAD = 1_000
"""Well under `_MOST_HELD`, so that one thread's flood leaves room for the others."""
_BYTES_KEPT_IN_MEMORY = 2**16
_LARGE_AT_ONCE = 8
_STORING_IN_A_BURST = 8
_BURST_SECONDS = 0.25
_GIVE_WAY_SECONDS = 2
"""Well under `_ACK_SECONDS`, since nothing keeps hold of a delivery that is not yet taken."""


class Delivery(msgspec.Struct, frozen=True):
    source: str
    thread: str
    body: str


Complete = Callable[[Delivery], Awaitable[None]]

_decode = msgspec.msgpack.Decoder(Delivery).decode


class Inbox:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._lanes: dict[str, deque[Msg]] = {}
        self._room_for_large = asyncio.Semaphore(_LARGE_AT_ONCE)
        self._storing = 0
        self._burst_until = 0.0
        self._working_until = 0.0

    async def store(self, delivery: Delivery) -> None:
        if len(self._lanes.get(delivery.thread, ())) >= MOST_WAITING_IN_A_THREAD:
            raise TryAgain(
                f"{MOST_WAITING_IN_A_THREAD:,} deliveries of this thread are waiting: "
                "send it again later."
            )
        data = msgspec.msgpack.encode(delivery)
        self._storing += 1
        if self._storing >= _STORING_IN_A_BURST:
            self._burst_until = time.monotonic() + _BURST_SECONDS
        try:
            await streams.store(self._service.connection, f"inbox.{delivery.source}", data)
        finally:
            self._storing -= 1

    def open(self, complete: Complete) -> None:
        async def whole(message: NatsMessage) -> Msg:
            return message.raw_message

        async def take(message: Msg) -> None:
            await self._give_way()
            thread = _decode(message.data).thread
            if len(message.data) > _BYTES_KEPT_IN_MEMORY:
                message.data = b""
            if thread not in self._lanes:
                self._lanes[thread] = deque()
                self._service.spawn(self._work_off(thread, complete))
            self._lanes[thread].append(message)

        self._service.broker.subscriber(
            "inbox.>",
            queue="ingest",
            stream=JStream(streams.INBOX, declare=False),
            config=ConsumerConfig(
                ack_wait=_ACK_SECONDS,
                max_ack_pending=_MOST_HELD,
                deliver_subject=self._shared_subject(),
            ),
            ack_policy=AckPolicy.MANUAL,
            decoder=whole,
            no_reply=True,
        )(take)
        self._service.spawn(self._keep_holding())

    def _shared_subject(self) -> str:
        """The same for every replica: of two that start at once, each creates the consumer, and
        one would hear nothing. No other role can guess it, and so have its own bytes sent there."""
        own = login(self._service.settings, "ingest")
        return f"{inbox_prefix(own.user)}.{ids.digest('deliveries', own.password)}"

    async def _give_way(self) -> None:
        """In a burst, acknowledging comes first: a sender that times out may never send again.

        Each pause is followed by as much work, so that a lasting flood starves nothing.
        """
        began = now = time.monotonic()
        if self._working_until < now < self._burst_until:
            while now < min(self._burst_until, began + _GIVE_WAY_SECONDS):
                await asyncio.sleep(_BURST_SECONDS)
                now = time.monotonic()
            self._working_until = now + (now - began)

    async def _work_off(self, thread: str, complete: Complete) -> None:
        lane = self._lanes[thread]
        while lane:
            message = lane[0]
            if message.data:
                await complete(_decode(message.data))
            else:
                await self._work_off_large(message.metadata.sequence.stream, complete)
            await message.ack()
            lane.popleft()
        del self._lanes[thread]

    async def _work_off_large(self, seq: int, complete: Complete) -> None:
        async with self._room_for_large:
            if stored := await streams.fetch(self._service.connection, streams.INBOX, seq):
                await complete(_decode(stored.data))

    async def _keep_holding(self) -> None:
        while True:
            await asyncio.sleep(_ACK_SECONDS / 2)
            for message in [message for lane in self._lanes.values() for message in lane]:
                await message.in_progress()
