"""The source alone, and the source under a real ingest."""

from contextlib import asynccontextmanager

import pytest

from contracts.triggers import Trigger
from services.sources.github.source import GitHubSource
from services.sources.protocol import Outgoing
from services.sources.registry import open_config
from tests.support.github import github_environment, github_settings, on_github
from tests.support.system import write_config

AGENT = "superagent"
PNG = b"\x89PNG\r\n\x1a\n a picture"


@asynccontextmanager
async def opened(folder, hub, environment=None, **options):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (github_environment(hub) | (environment or {})).items():
            patch.setenv(name, value)
        source = GitHubSource(open_config(write_config(folder, github_settings(hub, **options))))
        try:
            yield source
        finally:
            await source.close()


def thread_of(issue):
    return f"github:{issue.repo.name}#{issue.number}"


def message(issue, text="Done.", **more):
    fields = {"marker": "msg-1", "purpose": "result", "language": "en", "ticket": "T-1"}
    return Outgoing(thread=thread_of(issue), text=text, **fields | more)


class Reader:
    """Hands out the log's triggers one by one, so that an extra one fails the next assertion."""

    def __init__(self, system):
        self.system = system
        self.taken = 0

    async def next(self):
        await self.system.until(lambda: len(self.system.of(Trigger)) > self.taken, 30)
        self.taken += 1
        return self.system.of(Trigger)[self.taken - 1]

    async def words(self, trigger):
        return await self.system.texts.get_all(trigger.text, trigger.context)


@asynccontextmanager
async def ingesting(folder, hub, settings=None, roles=("ingest",), **options):
    async with on_github(folder, hub, settings, roles=roles, **options) as system:
        yield Reader(system)
        assert not system.state.parked
