"""The source alone, and the system, against the real Gitea."""

from contextlib import asynccontextmanager

from services.ingest.inbox import Inbox
from services.ingest.intake import SourceIntake
from services.sources.forges.conversation import first_contact
from services.sources.protocol import Outgoing
from services.sources.registry import open_config, open_sources
from tests.gitea.people import eventually
from tests.support.system import SPINE, running, write_config


@asynccontextmanager
async def opened(folder, gitea, **options):
    async with open_sources(open_config(write_config(folder, gitea.settings(**options)))) as all:
        yield all["gitea"]


async def met(system, gitea):
    """Returns after first contact: by polling, nothing from before that is seen."""
    ingest = system.services["ingest"]
    intake = SourceIntake(ingest, Inbox(ingest), "gitea")
    await eventually(lambda: first_contact(intake, gitea.name))


@asynccontextmanager
async def on_gitea(folder, gitea, settings=(), *, webhooks, roles=SPINE, **options):
    """With webhooks it polls only once, so that each route is tested alone."""
    own = gitea.settings(**{"poll_seconds": 3600 if webhooks else 0.3, **options})
    async with running(folder, own | dict(settings), roles) as system:
        await met(system, gitea)
        if webhooks:
            await gitea.send_webhooks_to(f"{system.hooks_url}/gitea")
        yield system
        assert not system.state.parked and not system.state.undelivered


def message(thread, text="Done.", **more):
    fields = {"marker": "msg-1", "purpose": "result", "language": "en", "ticket": "T-1"}
    return Outgoing(thread=thread, text=text, **fields | more)
