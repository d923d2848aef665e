"""Works off stored deliveries: threads side by side, each in order."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

import msgspec
from faststream import AckPolicy
from faststream.nats import JStream
from faststream.nats.message import NatsMessage
from nats.aio.msg import Msg
from nats.js.api import ConsumerConfig

from services.ingest.intake import Delivery
from services.runtime import streams
from services.runtime.service import Service

_ACK_SECONDS = 5
"""How soon another ingest, or this one restarted, takes over what a dead one held."""
_MOST_HELD = 5_000

_decode = msgspec.msgpack.Decoder(Delivery).decode


class Inbox:
    def __init__(self, service: Service, complete: Callable[[Delivery], Awaitable[None]]) -> None:
        self._service = service
        self._complete = complete
        self._lanes: dict[str, deque[tuple[Msg, Delivery]]] = {}

    def open(self) -> None:
        async def whole(message: NatsMessage) -> Msg:
            return message.raw_message

        self._service.broker.subscriber(
            "inbox.>",
            queue="ingest",
            stream=JStream(streams.INBOX, declare=False),
            config=ConsumerConfig(ack_wait=_ACK_SECONDS, max_ack_pending=_MOST_HELD),
            ack_policy=AckPolicy.MANUAL,
            decoder=whole,
            no_reply=True,
        )(self._take)
        self._service.spawn(self._keep_holding())

    async def _take(self, message: Msg) -> None:
        delivery = _decode(message.data)
        if delivery.thread not in self._lanes:
            self._lanes[delivery.thread] = deque()
            self._service.spawn(self._work_off(delivery.thread))
        self._lanes[delivery.thread].append((message, delivery))

    async def _work_off(self, thread: str) -> None:
        lane = self._lanes[thread]
        while lane:
            message, delivery = lane[0]
            await self._complete(delivery)
            await message.ack()
            lane.popleft()
        del self._lanes[thread]

    async def _keep_holding(self) -> None:
        while True:
            await asyncio.sleep(_ACK_SECONDS / 2)
            for message in [message for lane in self._lanes.values() for message, _ in lane]:
                await message.in_progress()
