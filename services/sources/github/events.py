"""An issue's events, as GitHub lists them."""

from datetime import datetime
from typing import cast, get_args

from msgspec import Struct

from services.sources.forges.deliveries import Action, Happened
from services.sources.forges.shapes import GHOST, User

ACTIONS = frozenset(get_args(Action))


class Label(Struct, frozen=True):
    name: str | None = None


class _Numbered(Struct, frozen=True):
    number: int


class Event(Struct, frozen=True, kw_only=True):
    id: int
    event: str
    created_at: datetime
    actor: User | None = None
    issue: _Numbered | None = None
    label: Label | None = None
    assignee: User | None = None
    assigner: User | None = None
    requested_reviewer: User | None = None
    review_requester: User | None = None
    rename: dict[str, str] = {}

    def happened(self, repo: str, number: int) -> Happened | None:
        if self.event not in ACTIONS:
            return None
        # The actor of an assignment is the assignee, whose standing must not be borrowed.
        by = self.assigner if self.event == "assigned" else self.review_requester or self.actor
        whom = self.assignee or self.requested_reviewer
        return Happened(
            repo=repo,
            number=number,
            action=cast(Action, self.event),
            at=self.created_at,
            by=by or GHOST,
            label=(self.label and self.label.name) or "",
            whom=whom.id if whom else 0,
            event=self.id,
        )
