"""Keeps the roles of `up` running, as tasks and as children, and tells their problems."""

import asyncio
import os
import sys
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from nats.aio.client import Client

from contracts.envelope import Role
from contracts.presence import Presence
from contracts.problems import Problem
from services.admin import environment
from services.admin.hosting.children import child
from services.admin.hosting.metrics import Metrics
from services.admin.hosting.restarts import Killed, keep_running
from services.admin.hosting.roles import run_role
from services.admin.hosting.upkeep import keep_expiring
from services.runtime import snapshots
from services.runtime.config import Config
from services.runtime.reader import Reader
from services.runtime.roster import Roster

# The runner must hold no other role's secrets, and the watchdog must outlive a stuck loop.
CHILDREN: tuple[Role, ...] = ("runner", "watchdog")
_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_FOR_A_USUAL_START = 20


class ChildFailed(Problem):
    """The child has already printed why."""


class Supervisor:
    def __init__(self, config: Config, roles: Sequence[Role], tell: Callable[[str], None]) -> None:
        self.roster = Roster(self._look)
        self.all_ready = asyncio.Event()
        self._config = config
        self._roles = roles
        self._tell = tell
        self._metrics = Metrics(roles, self._present) if config.settings.metrics.listen else None
        self._has_snapshot = asyncio.Event()
        self._were_ready: set[Role] = set()
        self._told: set[str] = set()

    def work(self, connection: Client) -> list[Coroutine[Any, Any, None]]:
        work = [self._keep_looking(), self._explain_a_slow_start(), self._keep_expiring()]
        work.append(self._read_the_log_once(connection))
        # Children first: they start on another core while this one imports.
        for role in sorted(self._roles, key=lambda role: role not in CHILDREN):
            run = partial(self._as_child if role in CHILDREN else self._as_task, role)
            work.append(keep_running(role, run, partial(self._were_ready.__contains__, role)))
        if self._metrics and (address := self._config.settings.metrics.listen):
            work.append(self._metrics.serve(address))
        return work

    async def _read_the_log_once(self, connection: Client) -> None:
        """Or each role would decode for itself all that came after the latest snapshot."""
        path = snapshots.path_of(self._config.settings, "operator")
        await Reader(connection, path).refresh_snapshot()
        self._has_snapshot.set()

    async def _as_task(self, role: Role) -> None:
        await self._has_snapshot.wait()
        await run_role(role, self._config, self._metrics.watch if self._metrics else lambda _: None)

    async def _as_child(self, role: Role) -> None:
        if role != "runner":
            await self._has_snapshot.wait()
        command = (sys.executable, "-P", "-m", "services.cli", "serve", role, "--supervised")
        variables = environment.of_role(self._config.settings, role, os.environ)
        variables["SUPERAGENT_CONFIG"] = str(self._config.path)
        async with child(*command, environment=variables) as process:
            status = await process.wait()
        failure = ChildFailed if status > 0 else Killed
        raise failure(f"The {role} ended with status {status}.")

    async def _keep_expiring(self) -> None:
        await self.all_ready.wait()
        await keep_expiring(self._config)

    def _present(self) -> list[Presence]:
        own_runner = self._config.settings.runner.name
        return [p for p in self.roster.alive() if p.role != "runner" or p.name == own_runner]

    def _look(self) -> None:
        present = self._present()
        self._were_ready |= {presence.role for presence in present if presence.ready}
        if self._were_ready.issuperset(self._roles):
            self.all_ready.set()
        problems = {sentence for presence in present for sentence in presence.problems}
        problems |= {self._config.problem} - {""}
        for sentence in sorted(problems - self._told):
            self._tell(sentence)
        self._told = problems

    async def _explain_a_slow_start(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_A_USUAL_START):
                await self.all_ready.wait()
        if late := [role for role in self._roles if role not in self._were_ready]:
            self._tell(
                f"Still starting: {', '.join(late)}. A long log takes a while the first time."
            )

    async def _keep_looking(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            self._look()
