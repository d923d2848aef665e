"""The child process that holds the long connection through lark-oapi.

The SDK takes a module-wide event loop, cannot be stopped, and after some refusals gives up
while seeming to run. So it gets one quick try at reconnecting. If that fails, or the line goes
quiet, this process ends and the parent starts another.

One JSON value a line. In: the settings, then an answer for each event (null to refuse it).
Out: `{"connected": true or false}`, `{"event": …}`, and last `{"ended": reason}`.
"""

import json
import logging
import os
import queue
import sys
import threading
import time
from typing import Any, NoReturn

import lark_oapi

_CONNECT_SECONDS = 30  # The SDK's discovery request has no time-out.
_MISSED_PINGS = 3


def _tell(**news: object) -> None:
    print(json.dumps(news), flush=True)


def _end(reason: str) -> NoReturn:
    try:
        _tell(ended=reason)
    finally:
        os._exit(0)  # Nothing else stops the SDK.


class _Parent:
    """Stands where the SDK expects its dispatcher, which would refuse unregistered events."""

    def __init__(self) -> None:
        self.answers: queue.SimpleQueue[object] = queue.SimpleQueue()

    def read_answers(self) -> None:
        for line in sys.stdin:
            self.answers.put(json.loads(line))
        os._exit(0)  # An orphan would take its share of the events from the next connection.

    def _do_without_validation(self, payload: bytes) -> object:
        _tell(event=json.loads(payload))
        answer = self.answers.get()
        if answer is None:
            raise RuntimeError("The event was not stored.")  # The SDK answers 500.
        return answer or None


class _Client(lark_oapi.ws.Client):  # type: ignore[misc]
    def __init__(self, settings: dict[str, Any], parent: _Parent) -> None:
        super().__init__(
            settings["app_id"],
            settings["app_secret"],
            event_handler=parent,
            domain=settings["url"],
        )
        self.on_reconnecting = self._lost
        self._our_ping_seconds: float = settings["ping_seconds"]
        self._deadline = time.monotonic() + _CONNECT_SECONDS
        self._configure(None)

    def watch(self) -> None:
        while (left := self._deadline - time.monotonic()) > 0:
            time.sleep(min(left, self._our_ping_seconds))
        _end("Feishu stopped answering")

    def _heard(self) -> None:
        self._deadline = time.monotonic() + _MISSED_PINGS * self._our_ping_seconds

    def _lost(self) -> None:
        self._deadline = time.monotonic() + _CONNECT_SECONDS
        _tell(connected=False)

    async def _connect(self) -> None:
        await super()._connect()
        self._heard()
        _tell(connected=True)

    def _configure(self, configuration: object) -> None:
        """Feishu asks for two minutes between pings and between tries: too long to be deaf."""
        self._ping_interval = self._our_ping_seconds
        self._reconnect_count, self._reconnect_nonce, self._reconnect_interval = 1, 1, 0

    async def _handle_message(self, message: bytes) -> None:
        self._heard()
        await super()._handle_message(message)

    async def _receive_message_loop(self) -> None:
        try:
            await super()._receive_message_loop()
        except Exception as error:
            _end(str(error))


def main() -> None:
    logging.disable()  # The SDK logs to standard output, with the connection's ticket.
    settings, parent = json.loads(sys.stdin.readline()), _Parent()
    client = _Client(settings, parent)
    threading.Thread(target=parent.read_answers, daemon=True).start()
    threading.Thread(target=client.watch, daemon=True).start()
    try:
        client.start()
    except Exception as error:
        _end(str(error))


if __name__ == "__main__":
    main()
