"""Keeps a listener process alive, and passes its events on."""

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import Awaitable, Callable
from typing import NoReturn

import structlog

from services.sources.feishu.api import Api
from services.sources.feishu.messages import Json

_LISTENER = "services.sources.feishu.listener"
_LINE_LIMIT_BYTES = 16 * 2**20
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 60.0
_INHERITED = ("PATH", "PYTHON", "LANG", "LC_", "SSL_", "REQUESTS_")

log = structlog.get_logger()


class Connection:
    """`on_event` returns the answer for Feishu once the event is stored; None refuses it.

    `on_change` hears whether it is connected, or why not. No event is passed on while it runs.
    """

    def __init__(
        self,
        api: Api,
        ping_seconds: float,
        on_event: Callable[[Json], Awaitable[Json | None]],
        on_change: Callable[[bool, str], Awaitable[None]],
    ) -> None:
        app = {"url": api.url, "app_id": api.app_id, "app_secret": api.app_secret}
        self._settings = app | {"ping_seconds": ping_seconds}
        self._on_event = on_event
        self._on_change = on_change
        self._wait_seconds = _FIRST_WAIT_SECONDS

    async def keep(self) -> NoReturn:
        while True:
            reason = await self._run_listener()
            await self._on_change(False, reason)
            await asyncio.sleep(self._wait_seconds)
            self._wait_seconds = min(2 * self._wait_seconds, _LONGEST_WAIT_SECONDS)

    async def _run_listener(self) -> str:
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", _LISTENER),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=_environment(),
            limit=_LINE_LIMIT_BYTES,
            start_new_session=True,  # Ctrl-C is for the parent, which then ends the child.
        )
        assert child.stdin and child.stdout
        try:
            return await self._converse(child.stdout, child.stdin)
        finally:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            await child.wait()

    async def _converse(self, news: asyncio.StreamReader, answers: asyncio.StreamWriter) -> str:
        answers.write(_line(self._settings))
        async for line in news:
            match json.loads(line):
                case {"event": envelope}:
                    answers.write(_line(await self._answer(envelope)))
                case {"connected": connected}:
                    if connected:
                        self._wait_seconds = _FIRST_WAIT_SECONDS
                    await self._on_change(connected, "")
                case {"ended": reason}:
                    return str(reason)
        return "the listener process ended"

    async def _answer(self, envelope: Json) -> Json | None:
        try:
            return await self._on_event(envelope)
        except Exception as error:
            log.warning("a Feishu event was not stored; Feishu will retry", error=repr(error))
            return None


def _line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _environment() -> dict[str, str]:
    """No secret but the app's own reaches the SDK, and that one over the pipe."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_INHERITED) or name.lower().endswith("_proxy")
    }
