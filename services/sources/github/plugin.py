import os
import re
from collections.abc import Sequence

from contracts.policy import Access
from services.runtime.config import Config
from services.runtime.settings import Settings
from services.sources.forges.settings import access, repos_at
from services.sources.github import settings as github
from services.sources.github.settings import NAME, GitHubSection, section_of
from services.sources.plugin import Dialogue, Plugin, SetUp, Venue
from services.sources.protocol import Source

_REMOTE = re.compile(
    r"(?:\w+://)?(?:[^@/]+@)?(?:www\.|ssh\.)?([\w.-]+)(?::\d+(?=/.+/))?[:/]/?"
    r"([\w.-]+/[\w.-]+?)(?:\.git)?/?"
)


def _access(settings: Settings) -> dict[str, Access]:
    section = section_of(settings)
    section.check()
    return access(NAME, section, settings)


def _open(config: Config) -> list[Source]:
    from services.sources.github.source import GitHubSource

    return [GitHubSource(config)]


def _secrets(settings: Settings, role: str) -> list[str]:
    """Those that are optional count only when they are set."""
    main = github.APP_KEY if section_of(settings).app_id else github.TOKEN
    merges = any(repo.auto_merge and repo.forge == NAME for repo in settings.repos)
    match role:
        case "ingest":
            return [main, *filter(github.secret, [github.WEBHOOK_SECRET])]
        case "runner":
            return [github.READ_TOKEN if github.secret(github.READ_TOKEN) else main]
        case "courier":
            return [main, github.MERGE_TOKEN] if merges else [main]
    return []


def _venue(settings: Settings, given: str) -> Venue | None:
    from services.sources.forges import places

    return places.venue(NAME, section_of(settings).web_url, repos_at(NAME, settings), given)


def _recognise(remote_url: str) -> str | None:
    """`GH_HOST` names an Enterprise Server, as it does for GitHub's own command line."""
    found = _REMOTE.fullmatch(remote_url.strip())
    hosts = ("github.com", os.environ.get("GH_HOST", "").lower())
    return found[2] if found and found[1].lower() in hosts else None


async def _set_up(dialogue: Dialogue, repos: Sequence[str]) -> SetUp:
    from services.sources.github.set_up import set_up

    return await set_up(dialogue, repos)


PLUGIN = Plugin(
    name=NAME,
    section=GitHubSection,
    is_forge=True,
    access=_access,
    open=_open,
    secrets=_secrets,
    venue=_venue,
    recognise=_recognise,
    set_up=_set_up,
)
