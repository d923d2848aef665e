"""What every forge's section of the configuration has, and its part of the policy."""

import re
from typing import Annotated

from msgspec import Meta

from contracts.policy import Access, Scope
from contracts.problems import Problem
from services.runtime.settings import Section, Settings

WRITERS = "permission:write"
ADMINS = "permission:admin"
_ALLOWABLE = re.compile(rf"[\w.-]+|id:\d+|{WRITERS}|{ADMINS}", re.ASCII)


class ForgeSection(Section, frozen=True, kw_only=True):
    allow: tuple[str, ...] = (WRITERS,)
    bots: tuple[str, ...] = ()
    outsiders: bool = False
    """Whether the policy's rules also read what outsiders write."""
    label: str = "superagent"
    """Adding it to an issue asks the agent to take that on."""
    poll_seconds: Annotated[float, Meta(gt=0, le=3600)] = 20


def repos_at(forge: str, settings: Settings) -> list[str]:
    return [repo.name for repo in settings.repos if repo.forge == forge]


def access(forge: str, section: ForgeSection, settings: Settings) -> dict[str, Access]:
    repos = repos_at(forge, settings)
    if unowned := next((name for name in repos if "/" not in name), None):
        raise Problem(f"write the repository `{unowned}` with its owner, as `owner/{unowned}`")
    if odd := next((name for name in section.allow if not _ALLOWABLE.fullmatch(name)), None):
        raise Problem(
            f"`{odd}` in `{forge}.allow` must be a login without the @, "
            f"`id:NUMBER`, `{WRITERS}` or `{ADMINS}`"
        )
    scopes = dict.fromkeys(repos, Scope(read_all=True, outsiders=section.outsiders))
    return {forge: Access(allow=section.allow, bots=section.bots, scopes=scopes)} if repos else {}
