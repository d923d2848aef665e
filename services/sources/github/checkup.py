"""What `doctor` and `init` check against GitHub. Nothing here writes."""

from collections.abc import Awaitable

from services.runtime.settings import Repo
from services.sources.forges.api import Api
from services.sources.forges.shapes import Repository
from services.sources.github.credentials import App, Token
from services.sources.github.forge import GitHubForge
from services.sources.github.settings import NAME, WEBHOOK_SECRET, secret
from services.sources.github.site import GitHub
from services.sources.protocol import Finding, Refused, SourceError

APP_PERMISSIONS = {
    **dict.fromkeys(("contents", "issues", "pull_requests"), "write"),
    **dict.fromkeys(("actions", "checks", "statuses", "metadata"), "read"),
}


async def require_access(api: Api, credential: Token | App, repo: str) -> Repository:
    found = await api.get(repo, "", Repository)
    if found.archived:
        raise Refused(f"{repo} is archived: unarchive it, or take it out of [[repos]].")
    if isinstance(credential, App):
        granted = (await credential.installation(repo)).permissions
        lacking = [
            f"{name}: {level}"
            for name, level in APP_PERMISSIONS.items()
            if granted.get(name) not in (level, "write")
        ]
        if lacking:
            raise Refused(f"The App lacks permissions on {repo}: grant {', '.join(lacking)}.")
    elif not found.permissions.get("push"):
        raise Refused(f"The agent's account cannot push to {repo}: give it write access.")
    return found


async def findings(site: GitHub, forge: GitHubForge) -> list[Finding]:
    repos = [repo for repo in site.config.settings.repos if repo.forge == NAME]
    found = [await _finding("GitHub account", _account(site, repos[0].name))]
    if not found[0].ok:
        return found
    for repo in repos:
        found.append(await _finding(f"GitHub {repo.name}", _repository(site, repo)))
        if repo.auto_merge:
            found.append(await _finding(f"GitHub merging in {repo.name}", _merger(forge, repo)))
    polling = f"polls every {site.section.poll_seconds:g} s"
    if secret(WEBHOOK_SECRET):
        route = f"Takes webhooks at /hooks/{NAME}, and {polling} for any that are missed."
    else:
        route = f"Has no {WEBHOOK_SECRET}, so it refuses webhooks and {polling}."
    return [*found, Finding("GitHub events", True, route)]


async def _finding(subject: str, check: Awaitable[str]) -> Finding:
    try:
        return Finding(subject, True, await check)
    except SourceError as error:
        return Finding(subject, False, str(error))


async def _account(site: GitHub, repo: str) -> str:
    me = await site.me(repo)
    if {me.login.lower(), me.actor_id} & {name.lower() for name in site.section.allow}:
        raise Refused(
            f"The agent acts as {me.login}, who is in github.allow, and it never answers its own "
            "account: give it an account or App of its own."
        )
    return f"Acts as {me.login}; mention it as @{me.login.removesuffix('[bot]')}."


async def _repository(site: GitHub, repo: Repo) -> str:
    found = await require_access(site.api, site.credential, repo.name)
    base = repo.base or found.default_branch
    if not (tip := await site.tip(repo.name, base)):
        raise Refused(f"{repo.name} has no branch `{base}`: push to it, or correct `base`.")
    await site.checks(repo.name, tip)
    for path in ("issues", "pulls"):
        await site.api.get(repo.name, path, list[object], per_page=1)
    return f"Can push, and read issues, pull requests and the CI of `{base}`."


async def _merger(forge: GitHubForge, repo: Repo) -> str:
    return f"Merges as {(await forge.merger(repo.name)).login}."
