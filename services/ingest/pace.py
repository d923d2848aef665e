"""When deliveries that can wait are worked off.

They wait a moment for company, since each write to the broker, and each waking of the services that
read it, then serves many. In a flood nearly all wait until it ebbs: acknowledging comes first,
because a sender that times out may never send again.
"""

import asyncio
import time
from collections import deque

_TICK_SECONDS = 0.05
_SENDERS_IN_A_FLOOD = 8
"""How many are waiting for their acknowledgement, on average over a tick."""
_TURNS_A_TICK = 256
_TURNS_A_TICK_IN_A_FLOOD = 4


class Pace:
    def __init__(self) -> None:
        self._turns: deque[asyncio.Event] = deque()
        self._is_needed = asyncio.Event()
        self._senders_waited_seconds = 0.0
        self._last_calm = 0.0
        self.is_flooded = False

    def note_acknowledged(self, after_seconds: float) -> None:
        self._senders_waited_seconds += after_seconds
        self._is_needed.set()

    def queue(self, turn: asyncio.Event) -> None:
        """Sets it when its time has come."""
        self._turns.append(turn)
        self._is_needed.set()

    async def sit_out_flood(self, first_seconds: float) -> None:
        """Waits while there is one, unless it has lasted that long."""
        while self.is_flooded and time.monotonic() - self._last_calm < first_seconds:
            await asyncio.sleep(_TICK_SECONDS)

    async def run(self) -> None:
        while True:
            await self._is_needed.wait()
            began, self._senders_waited_seconds = time.monotonic(), 0.0
            await asyncio.sleep(_TICK_SECONDS)
            senders = self._senders_waited_seconds / (time.monotonic() - began)
            if not self.is_flooded:
                self._last_calm = began
            self.is_flooded = senders >= _SENDERS_IN_A_FLOOD
            allowed = _TURNS_A_TICK_IN_A_FLOOD if self.is_flooded else _TURNS_A_TICK
            for _ in range(min(allowed, len(self._turns))):
                self._turns.popleft().set()
            if not (self._turns or self.is_flooded):
                self._is_needed.clear()
