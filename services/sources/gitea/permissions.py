"""Who may write to a repository. Gitea tells that outright only to its administrators."""

from collections.abc import Sequence
from urllib.parse import quote

from msgspec import Struct

from services.sources.forges.api import Api, Denied
from services.sources.forges.settings import ADMINS, WRITERS
from services.sources.forges.shapes import Repository, User
from services.sources.forges.site import Permission

_LEVELS: dict[str, Permission] = {"owner": "admin", "admin": "admin", "write": "write"}


class _Permitted(Struct):
    permission: str


class _Team(Struct):
    name: str
    permission: str = ""
    units_map: dict[str, str] | None = None

    @property
    def writes(self) -> bool:
        return (self.units_map or {}).get("repo.code", self.permission) in _LEVELS


async def permission(api: Api, repo: str, found: Repository, user: User) -> Permission:
    """Never less than `read`: whoever has written in a repository can see it."""
    if found.permissions.get("admin"):
        path = f"collaborators/{quote(user.login)}/permission"
        try:
            return _LEVELS.get((await api.get(repo, path, _Permitted)).permission, "read")
        except Denied as denial:
            if "user does not exist" not in denial.said:
                raise
            return "read"
    if all(each.id != user.id for each in await api.get(repo, "assignees", list[User])):
        return "read"
    return "triage" if await _reading_teams(api, repo) else "write"


async def doubt(api: Api, repo: str, found: Repository, allow: Sequence[str]) -> str:
    """Why `allow` cannot be checked in this repository, with the remedy. Empty if it can."""
    if found.permissions.get("admin"):
        return ""
    if WRITERS in allow and (teams := await _reading_teams(api, repo)):
        cause = f"who can write to {repo}, as the team {teams[0]} only reads it"
    elif ADMINS in allow and WRITERS not in allow:
        cause = f"who administers {repo}"
    else:
        return ""
    return (
        f"Gitea does not tell the agent {cause}: list logins in gitea.allow, or make the agent's "
        "account an administrator of the repository."
    )


async def _reading_teams(api: Api, repo: str) -> list[str]:
    """Their members can be assigned too, so being assignable then proves no right to write."""
    try:
        return [team.name for team in await api.get(repo, "teams", list[_Team]) if not team.writes]
    except Denied as denial:
        if denial.status != 405:  # It is a person's repository.
            raise
        return []
