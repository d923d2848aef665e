"""Gitea's JSON, where it is not GitHub's."""

import re
import sys
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from services.sources.forges.deliveries import Action, Happened
from services.sources.forges.places import Place
from services.sources.forges.shapes import GHOST, Branch, Issue, PullRequest, User, Written

DRAFT_PREFIX = "WIP: "
DRAFT = re.compile(r"\s*(WIP:|\[WIP\])\s*", re.IGNORECASE)
"""A draft is a pull request whose title starts so."""

_ACTIONS: dict[str, Action] = {
    "assignees": "assigned",
    "label": "labeled",
    "review_request": "review_requested",
    "change_title": "ready_for_review",
    "dismiss_review": "review_dismissed",
    "close": "closed",
    "merge_pull": "closed",
    "reopen": "reopened",
}


class _Proposed(Struct, frozen=True):
    draft: bool = False


class GiteaIssue(Issue, frozen=True, kw_only=True):
    pull_request: _Proposed | None = None

    def plain(self) -> Issue:
        """A pull request has one id as such and another as an issue, but only one number."""
        draft = self.pull_request.draft if self.pull_request else self.draft
        return replace(self, id=self.number, draft=draft)


class _Branch(Branch, frozen=True):
    label: str = ""


class GiteaPull(PullRequest, frozen=True, kw_only=True):
    head: _Branch
    merge_base: str = ""
    additions: int = sys.maxsize
    """Old servers do not say, and a change of unknown size must not pass for a small one."""

    def plain(self) -> "GiteaPull":
        """Once its branch is deleted, only the label still names it."""
        return replace(self, head=replace(self.head, ref=self.head.label or self.head.ref))


class _Label(Struct, frozen=True):
    name: str


class Entry(Written, frozen=True, kw_only=True):
    """Of a timeline: a comment, a review's summary or an event. Never an inline comment."""

    type: str
    review_id: int = 0
    label: _Label | None = None
    assignee: User | None = None
    removed_assignee: bool = False
    old_title: str = ""
    new_title: str = ""

    def happened(self, place: Place) -> Happened | None:
        action = _ACTIONS.get(self.type)
        is_removal = self.removed_assignee or (action == "labeled" and self.body != "1")
        is_ready = DRAFT.match(self.old_title) and not DRAFT.match(self.new_title)
        if action is None or is_removal or (action == "ready_for_review" and not is_ready):
            return None
        return Happened(
            repo=place.repo,
            number=place.number,
            action=action,
            at=self.created_at,
            by=self.user or GHOST,
            label=self.label.name if self.label else "",
            whom=self.assignee.id if self.assignee else 0,
            event=self.id,
        )


class Status(Struct, frozen=True):
    id: int
    status: str
    context: str
    updated_at: datetime
    description: str = ""
    target_url: str = ""
