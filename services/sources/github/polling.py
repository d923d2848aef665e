"""Polling: alone it finds everything; beside webhooks it finds what they missed.

A quiet repository is asked the same questions each time, and an unchanged answer costs no quota.
"""

import asyncio
import math
import time
from collections.abc import Hashable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple, TypeVar

import msgspec

from services.sources.forges import builds, reading
from services.sources.forges.conversation import first_contact, rules_read, set_first_contact
from services.sources.forges.deliveries import Checked, Moved, Reviewed, Said, Seen
from services.sources.forges.places import Place, is_pull_page, number_in
from services.sources.forges.shapes import Comment, InlineComment, Issue, Written
from services.sources.github.events import Event
from services.sources.github.site import GitHub
from services.sources.protocol import Intake, SourceError

_Written = TypeVar("_Written", bound=Written)

OVERLAP = timedelta(minutes=2)
"""GitHub may list a change a little after a later one."""


class _Find(NamedTuple):
    at: datetime
    version: Hashable
    seen: Seen


async def poll_forever(site: GitHub, intake: Intake) -> None:
    pollers: dict[str, Poller] = {}
    while True:
        pollers = {repo: pollers.get(repo) or Poller(site, intake, repo) for repo in site.repos}
        problems, began = [], time.monotonic()
        for poller in pollers.values():
            if (seconds := site.api.limits.scarce_seconds) > 0:
                minutes = math.ceil(seconds / 60)
                problems.append(f"GitHub's quota is nearly used: polling rests for {minutes} min.")
                break
            try:
                await poller.poll()
            except SourceError as error:
                problems.append(str(error))
        intake.set_problem(problems[0] if problems else None)
        every = site.section.poll_seconds
        await asyncio.sleep(max(every - (time.monotonic() - began), every / 4))


class Poller:
    def __init__(self, site: GitHub, intake: Intake, repo: str) -> None:
        self._site, self._intake, self._repo = site, intake, repo
        self._position_name = f"{repo.lower()}/read"
        self._span: tuple[datetime, datetime] | None = None
        """First contact, and the latest change that has been stored."""
        self._stored: set[Hashable] = set()
        self._builds: dict[Seen, Hashable] = {}

    async def poll(self) -> None:
        start, latest = self._span = self._span or await self._resume()
        asked_at = self._site.api.limits.now()
        finds = await self._changes(max(start, latest - OVERLAP))
        for find in sorted(finds, key=lambda find: find.at):
            if find.version not in self._stored:
                await reading.store(self._site, self._intake, find.seen)
        self._stored = {find.version for find in finds}
        # Never past the start of this poll: a list that was read early lacks what came during it.
        if (newest := min(asked_at, max((f.at for f in finds), default=latest))) > latest:
            await self._intake.set_position(self._position_name, newest.isoformat())
            self._span = start, newest
        await self._poll_builds()

    async def _resume(self) -> tuple[datetime, datetime]:
        if (start := await first_contact(self._intake, self._repo)) is None:
            # Asking sets our clock by GitHub's. If it fails, what is said from now on still counts.
            with suppress(SourceError):
                await self._site.repository(self._repo)
            start = self._site.api.limits.now()
            await set_first_contact(self._intake, self._repo, start)
        latest = await self._intake.position(self._position_name)
        return start, datetime.fromisoformat(latest) if latest else start

    async def _changes(self, since: datetime) -> list[_Find]:
        """Read in reverse order of dependence, so that a comment's issue is never missing."""
        events = await self._events(since)
        inline = await self._changed("pulls/comments", list[InlineComment], since)
        comments = await self._changed("issues/comments", list[Comment], since)
        issues = await self._changed("issues", list[Issue], since, state="all")
        pulls = [Place(self._repo, each.number) for each in issues if is_pull_page(each.html_url)]
        return [
            *(self._issue(issue, since) for issue in issues),
            *map(self._comment, comments),
            *[find for place in pulls for find in await self._reviews(place, since)],
            *(find for comment in inline for find in self._inline(comment)),
            *events,
        ]

    async def _changed(
        self, path: str, shape: type[list[_Written]], since: datetime, **query: str
    ) -> list[_Written]:
        """Newest first, so that a change during the paging repeats an entry and hides none."""
        query |= {"since": f"{since:%Y-%m-%dT%H:%M:%SZ}", "sort": "updated", "direction": "desc"}
        listed = await self._site.api.all(self._repo, path, shape, **query)
        return sorted(listed, key=lambda each: each.id)

    def _issue(self, issue: Issue, since: datetime) -> _Find:
        is_untouched = issue.updated_at == issue.created_at
        said = Said(
            repo=self._repo,
            number=issue.number,
            kind="issue",
            issue=issue,
            is_untouched=is_untouched,
        )
        # A new issue comes before its comments, though each of them changes it.
        at = issue.created_at if issue.created_at >= since else issue.updated_at
        return _Find(at, ("issue", issue.id, issue.body), said)

    def _comment(self, comment: Comment) -> _Find:
        said = Said(
            repo=self._repo,
            number=number_in(comment.issue_url),
            kind="comment",
            comment=comment,
            is_untouched=comment.updated_at == comment.created_at,
        )
        return _Find(comment.updated_at, ("comment", comment.id, comment.body), said)

    def _inline(self, comment: InlineComment) -> list[_Find]:
        """Only its edits: the comment itself is read with its review."""
        if comment.updated_at == comment.created_at or not comment.pull_request_review_id:
            return []
        said = Said(
            repo=self._repo,
            number=number_in(comment.pull_request_url),
            kind="inline",
            comment=msgspec.convert(comment, Comment, from_attributes=True),
            review=comment.pull_request_review_id,
        )
        return [_Find(comment.updated_at, ("inline", comment.id, comment.body), said)]

    async def _reviews(self, place: Place, since: datetime) -> list[_Find]:
        return [
            _Find(
                review.submitted_at,
                ("review", review.id),
                Reviewed(repo=self._repo, number=place.number, review=review.id),
            )
            for review in await self._site.reviews(place)
            if review.submitted_at and review.submitted_at >= since
        ]

    async def _events(self, since: datetime) -> list[_Find]:
        finds = []
        async for page in self._site.api.pages(self._repo, "issues/events", list[Event]):
            for event in page:
                happened = event.issue and event.happened(self._repo, event.issue.number)
                if happened and event.created_at >= since:
                    finds.append(_Find(event.created_at, ("event", event.id), happened))
            if not page or page[-1].created_at < since:
                break
        return finds[::-1]

    async def _poll_builds(self) -> None:
        site, repo, state = self._site, self._repo, self._intake.state
        standing: dict[Seen, Hashable] = {}
        heads = []
        for ticket in builds.delivering(state, repo):
            if place := builds.open_pull(ticket):
                pull = await site.pull(place)
                heads.append((ticket.branch, pull.head.sha))
                if pull.mergeable is False:
                    standing[Moved(repo=repo, branch=ticket.branch)] = pull.head.sha
        if rules_read(state, "ci", site.name, repo):
            branch = (await site.repository(repo)).default_branch
            heads.append((branch, await site.tip(repo, branch)))
        for branch, commit in heads:
            if commit and (checks := await site.checks(repo, commit)):
                standing[Checked(repo=repo, commit=commit, branches=(branch,))] = tuple(checks)
        for seen, version in standing.items():
            if self._builds.get(seen) != version:
                await reading.store(site, self._intake, seen)
        self._builds = standing
