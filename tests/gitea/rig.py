"""The source alone, and the system, against the real Gitea."""

from contextlib import asynccontextmanager

from services.sources.forges.conversation import first_contact
from tests.sources.common import alone, intake_of
from tests.support.system import SPINE, running
from tests.support.waiting import eventually


def opened(folder, gitea, **options):
    return alone("gitea", folder, gitea.settings(**options))


@asynccontextmanager
async def on_gitea(folder, gitea, settings=(), *, webhooks, roles=SPINE, **options):
    """With webhooks it polls only once, so that each route is tested alone."""
    own = gitea.settings(**{"poll_seconds": 3600 if webhooks else 0.3, **options})
    async with running(folder, own | dict(settings), roles) as system:
        # By polling, nothing from before first contact is seen.
        await eventually(lambda: first_contact(intake_of(system, "gitea"), gitea.name))
        if webhooks:
            await gitea.send_webhooks_to(f"{system.hooks_url}/gitea")
        yield system
        assert not system.state.parked and not system.state.undelivered
