"""The runner's end of the socket to a sandbox's first process (see `init.py`)."""

import asyncio
import itertools
import os
import socket
from collections.abc import Sequence

import msgspec

from contracts.runner import Ending
from services.runner.init import MESSAGE_BYTES


class Answer(msgspec.Struct):
    id: int
    error: str | None = None
    ending: Ending = "exited"
    exit_code: int | None = None
    descriptor: int = -1


class Link:
    def __init__(self) -> None:
        self._socket, self.far_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.setblocking(False)
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[Answer]] = {}
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._socket.fileno(), self._receive)
        self.ending: Ending | None = None  # Once closed, the answer to every order

    async def send(
        self, do: str, descriptors: Sequence[int] = (), **facts: object
    ) -> tuple[int, asyncio.Future[Answer]]:
        """Give an order. The answer to `spawn` comes when the command ends."""
        order = next(self._ids)
        answer = self._waiting[order] = self._loop.create_future()
        message = msgspec.json.encode({"id": order, "do": do, **facts})
        if len(message) > MESSAGE_BYTES:
            self._settle(Answer(order, "Argument list too long"))
        while not answer.done():
            if self.ending:
                self.close(self.ending)
                break
            try:
                socket.send_fds(self._socket, [message], descriptors)
                break
            except BlockingIOError:
                await asyncio.sleep(0.005)
            except OSError:
                self.close("unknown")
        return order, answer

    async def ask(self, do: str, **facts: object) -> Answer:
        _, answer = await self.send(do, (), **facts)
        return await answer

    def close(self, ending: Ending) -> None:
        if self.ending is None:
            self.ending = ending
            self._loop.remove_reader(self._socket.fileno())
            self._socket.close()
        for order in list(self._waiting):
            self._settle(Answer(order, "The sandbox has ended", self.ending))

    def _receive(self) -> None:
        try:
            data, descriptors, _, _ = socket.recv_fds(self._socket, 4096, 1)
            answer = msgspec.json.decode(data, type=Answer)
        except BlockingIOError:
            return
        except (OSError, msgspec.DecodeError):
            self.close("unknown")
            return
        # Never the number in the message: it would name one of the runner's own files.
        answer.descriptor = descriptors[0] if descriptors else -1
        if descriptors:
            os.set_inheritable(answer.descriptor, False)
        self._settle(answer)

    def _settle(self, answer: Answer) -> None:
        waiting = self._waiting.pop(answer.id, None)
        if waiting and not waiting.done():
            waiting.set_result(answer)
        elif answer.descriptor >= 0:
            os.close(answer.descriptor)
