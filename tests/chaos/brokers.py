"""The broker under a run: the embedded one, or three nodes."""

from contextlib import suppress

import psutil


class Embedded:
    """`serve broker`, with nats-server as its child."""

    settings = {}

    async def start(self, fleet):
        self._fleet = fleet
        fleet.start("broker")
        await fleet.ready("broker")

    async def kill(self, random):
        """The server alone, or with the process that would start it again."""
        await self._fleet.ready("broker")
        servers = self._fleet.current["broker"].process.children()
        if servers and random.random() < 0.5:
            with suppress(psutil.NoSuchProcess):
                servers[0].kill()
        else:
            self._fleet.kill("broker")
            self._fleet.start("broker")
