"""A system that works against the GitHub stand-in.

    async with serve_github(tmp_path) as hub:
        repo = hub.create_repo("acme/widgets", {"app.py": "..."})
        monkeypatch the environment with `github_environment(hub)`, or pass it to a process
        async with running(tmp_path, github_settings(hub) | {"models": ...}) as system:
            await connect(hub, system)
            repo.open_issue("alice", "It crashes", "@superagent please fix this")

`on_github` does the last three steps. The stand-in runs on the test's loop, so never block that.
"""

from contextlib import asynccontextmanager

import pytest

from tests.support.system import SPINE, running


def github_environment(hub):
    return {
        "GITHUB_TOKEN": hub.token,
        "GITHUB_APP_PRIVATE_KEY": hub.app_private_key,
        "GITHUB_MERGE_TOKEN": hub.merge_token,
        "GITHUB_WEBHOOK_SECRET": hub.webhook_secret,
    }


def github_settings(hub, *, repo=None, **section):
    """Every repository of `acme` so far, each with the keys in `repo`. `app_id` makes it an App."""
    names = [each.name for each in hub.repos.values() if each.name.startswith("acme/")]
    return {
        "repos": [{"name": name, "forge": "github", **(repo or {})} for name in names],
        "github": {"api_url": hub.api_url, **section},
    }


async def connect(hub, system, *, webhooks=True):
    """Returns after first contact: by polling, nothing from before that is seen."""
    polled = len(system.settings.repos)
    await system.until(lambda: len(hub.called("issues/list-for-repo")) >= polled)
    hub.webhook_url = f"{system.hooks_url}/github" if webhooks else None


@asynccontextmanager
async def on_github(folder, hub, settings=None, *, webhooks=True, roles=SPINE, **options):
    """With webhooks it polls only once, so that each route is tested alone."""
    own = github_settings(hub, **{"poll_seconds": 3600 if webhooks else 0.2, **options})
    hub.advance(1)  # What was set up so far is from before first contact.
    with pytest.MonkeyPatch.context() as patch:
        for name, value in github_environment(hub).items():
            patch.setenv(name, value)
        async with running(folder, own | (settings or {}), roles) as system:
            await connect(hub, system, webhooks=webhooks)
            yield system
