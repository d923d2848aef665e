"""Every service as a process, started again when it ends, as a restart policy would."""

import asyncio
import itertools
from contextlib import suppress

import psutil

MAY_HAVE_A_TWIN = ("router", "dispatcher", "executor", "courier", "watchdog")
"""The others hold a port, a database file or a directory for themselves."""


class Member:
    def __init__(self, role, process, output_file):
        self.role, self.process, self.output_file = role, process, output_file

    @property
    def output(self):
        return self.output_file.read_text(errors="replace") if self.output_file.exists() else ""

    @property
    def is_alive(self):
        with suppress(psutil.NoSuchProcess):
            return self.process.is_running() and self.process.status() != psutil.STATUS_ZOMBIE
        return False

    @property
    def is_ready(self):
        return self.is_alive and " is ready." in self.output

    def signal(self, name):
        """By psutil's name for it: kill, suspend or resume."""
        with suppress(psutil.NoSuchProcess):
            getattr(self.process, name)()

    async def kill(self):
        self.signal("kill")
        while self.is_alive:
            await asyncio.sleep(0.02)


class Fleet:
    def __init__(self, hatch, folder):
        self.current = {}
        self.everyone = []
        self.crashed = []
        """Those that ended without being killed."""
        self._hatch, self._folder = hatch, folder
        self._numbers = itertools.count(1)
        folder.mkdir()

    def start(self, role):
        """Whoever had the role lives on, unless it was killed."""
        file = self._folder / f"{next(self._numbers):04}-{role}.log"
        self.current[role] = Member(role, self._hatch(["serve", role], file), file)
        self.everyone.append(self.current[role])
        return self.current[role]

    async def replace(self, role):
        await self.current.pop(role).kill()
        self.start(role)

    async def ready(self, *roles):
        while not all(role in self.current and self.current[role].is_ready for role in roles):
            await asyncio.sleep(0.05)

    async def keep_running(self):
        while True:
            await asyncio.sleep(0.5)
            for role, member in list(self.current.items()):
                if not member.is_alive:
                    self.crashed.append(member)
                    self.start(role)

    async def end(self):
        await asyncio.gather(*(member.kill() for member in self.everyone))
