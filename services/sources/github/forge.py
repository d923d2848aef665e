"""Git access, pull requests and merging."""

import base64
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from contracts import ids
from contracts.phrases import phrase
from contracts.triggers import Pull
from services.runtime.settings import Repo
from services.sources.forges import checks, pull_body
from services.sources.forges.api import Denied
from services.sources.forges.places import Place, as_pull, is_pull_page
from services.sources.forges.shapes import PullRequest, Repository, User
from services.sources.github import graphql
from services.sources.github.credentials import Token, open_api
from services.sources.github.settings import MERGE_TOKEN, NAME, READ_TOKEN, secret
from services.sources.github.site import GitHub
from services.sources.protocol import Forge, MergeFacts, Proposal, Refused, Remote, TryAgain

_DRAFT_PREFIX = "[Draft] "
"""Where the plan has no drafts."""


class GitHubForge(Forge):
    def __init__(self, site: GitHub) -> None:
        self._site = site
        self._api = site.api
        self._merging = open_api(site.section, Token(MERGE_TOKEN, secret(MERGE_TOKEN)))

    async def close(self) -> None:
        await self._merging.close()

    async def remote(self, repo: Repo, *, write: bool) -> Remote:
        web_url = self._site.web_url
        url = repo.clone_url or f"{web_url}/{repo.name}.git"
        if not url.startswith(f"{web_url}/"):
            return Remote(url)  # A mirror, or SSH: the token is not for it.
        token = "" if write else secret(READ_TOKEN)
        token = token or await self._site.credential.git_token(repo.name, write=write)
        basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        # Not GIT_CONFIG_COUNT, which would displace the settings that keep hooks off.
        setting = f"'http.{web_url}/.extraheader=Authorization: Basic {basic}'"
        return Remote(url, {"GIT_CONFIG_PARAMETERS": setting})

    async def pull(self, repo: Repo, branch: str) -> Pull | None:
        head = f"{repo.name.partition('/')[0]}:{branch}"
        listed = await self._api.all(repo.name, "pulls", list[PullRequest], head=head, state="all")
        pulls = (self._as_pull(repo, each) for each in listed)
        own = [pull for pull in pulls if not pull.fork and pull.branch == branch]
        return max(own, key=lambda pull: (pull.state == "open", pull.number), default=None)

    async def propose(self, repo: Repo, proposal: Proposal, existing: Pull | None) -> Pull | None:
        if existing:
            found = await self._update(Place(repo.name, existing.number), proposal)
        else:
            found = await self._open(repo, proposal)
        if not proposal.draft:
            await self._ask_for_review(Place(repo.name, found.number), found, proposal)
        return self._as_pull(repo, found)

    async def merge_facts(self, repo: Repo, pull: Pull) -> MergeFacts:
        place = Place(repo.name, pull.number)
        found = await self._site.pull(place)
        deciding = ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")
        reviews = await self._site.reviews(place)
        latest = {r.author.actor_id: r for r in reviews if r.state in deciding}
        return MergeFacts(
            checks=checks.overall(await self._site.checks(repo.name, pull.head)),
            approved_by=tuple(
                account
                for account, review in latest.items()
                if review.state == "APPROVED" and review.commit_id == pull.head == found.head.sha
            ),
            changes_requested=any(r.state == "CHANGES_REQUESTED" for r in latest.values()),
            lines=found.additions + found.deletions,
        )

    async def merge(self, repo: Repo, pull: Pull) -> None:
        await self.merger(repo.name)
        allowed = await self._merging.get(repo.name, "", Repository)
        method = "merge" if allowed.allow_merge_commit else "rebase"
        how = {"sha": pull.head, "merge_method": "squash" if allowed.allow_squash_merge else method}
        try:
            await self._merging.write("PUT", repo.name, f"pulls/{pull.number}/merge", object, **how)
        except Denied as denial:
            if "branch was modified" in denial.said:  # Every condition is checked again.
                raise TryAgain(str(denial)) from denial
            raise

    async def merger(self, repo: str) -> User:
        """Another account than the agent's, so that branch rules can forbid the agent to merge."""
        if not secret(MERGE_TOKEN):
            raise Refused(f"auto_merge needs another account's token in {MERGE_TOKEN}: set it.")
        account = await self._merging.get(repo, "/user", User)
        if account.id == (await self._site.me(repo)).id:
            raise Refused(f"{MERGE_TOKEN} is the agent's own: use another account's token.")
        if not (await self._merging.get(repo, "", Repository)).permissions.get("push"):
            raise Refused(f"{account.login} cannot merge in {repo}: give it write access.")
        return account

    def _as_pull(self, repo: Repo, found: PullRequest) -> Pull:
        pull = as_pull(NAME, repo.name, found)
        return replace(pull, draft=pull.draft or found.title.startswith(_DRAFT_PREFIX))

    async def _open(self, repo: Repo, proposal: Proposal) -> PullRequest:
        template = ""
        with suppress(Denied):
            node = (await self._site.repository(repo.name)).node_id
            template = await self._site.graphql.template(repo.name, node)
        fields: dict[str, Any] = {
            "head": proposal.branch,
            "base": proposal.base,
            "title": proposal.title,
            "body": pull_body.first(proposal, await self._link(repo, proposal), template),
            "draft": proposal.draft,
        }
        try:
            return await self._api.write("POST", repo.name, "pulls", PullRequest, **fields)
        except Denied as denial:
            if "already exists" in denial.said and (twin := await self.pull(repo, proposal.branch)):
                return await self._update(Place(repo.name, twin.number), proposal)
            if "draft pull requests are not supported" not in denial.said:
                raise
        fields |= {"draft": False, "title": _DRAFT_PREFIX + proposal.title}
        return await self._api.write("POST", repo.name, "pulls", PullRequest, **fields)

    async def _link(self, repo: Repo, proposal: Proposal) -> str:
        if ids.split_thread(proposal.thread)[0] != NAME:
            return ""
        place = Place.of(proposal.thread)
        if place.repo != repo.name or not place.number:
            return ""
        try:
            if not is_pull_page((await self._site.issue(place)).html_url):
                return f"Closes #{place.number}"  # GitHub knows the word only in English.
            other = as_pull(NAME, repo.name, await self._site.pull(place))
        except Denied:
            return ""
        key = "for_a_fork" if other.fork else "for_a_pull"
        return phrase(key, number=place.number).words(proposal.language)

    async def _update(self, place: Place, proposal: Proposal) -> PullRequest:
        found = await self._site.pull(place)
        body, is_draft = found.body or "", bool(found.draft)
        title = found.title.removeprefix(_DRAFT_PREFIX)
        title = proposal.title if pull_body.has_new_title(body, proposal) else title
        if is_draft != proposal.draft:
            change = graphql.DRAFT if proposal.draft else graphql.READY
            try:
                await self._site.graphql.ask(place.repo, change, found.node_id)
                found = replace(found, draft=proposal.draft)
            except Denied:
                if not proposal.draft:
                    raise
                title = _DRAFT_PREFIX + title
        fields = {"title": title, "body": pull_body.updated(body, proposal)}
        if fields == {"title": found.title, "body": body}:
            return found
        path = f"pulls/{place.number}"
        return await self._api.write("PATCH", place.repo, path, PullRequest, **fields)

    async def _ask_for_review(self, place: Place, found: PullRequest, proposal: Proposal) -> None:
        """Once: someone who is asked already, or has reviewed, follows it anyway."""
        person = proposal.requester
        if person is None or person.bot:
            return
        involved = (
            *found.requested_reviewers,
            *(r.author for r in await self._site.reviews(place)),
        )
        if all(user.actor_id != person.id for user in involved):
            path = f"pulls/{place.number}/requested_reviewers"
            with suppress(Denied):  # Only collaborators can be asked.
                await self._api.write(
                    "POST", place.repo, path, PullRequest, reviewers=[person.name]
                )
