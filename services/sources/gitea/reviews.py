"""Gitea's reviews, put into the form that the shared code reads.

Gitea files a reply under the review that it answers, whoever wrote it and however much later.
Here each reply is a review of its own, with the negative of its id, so that it never borrows the
reviewer's standing.
"""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from services.sources.forges.api import Api
from services.sources.forges.places import Place
from services.sources.forges.shapes import InlineComment, Review, User
from services.sources.gitea.api import listed
from services.sources.gitea.shapes import Entry

_STATES = {"APPROVED": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}
"""The list also holds pending reviews, and requests for one."""


class GiteaReview(Review, frozen=True, kw_only=True):
    dismissed: bool = False
    comments_count: int = 0


class GiteaInline(InlineComment, frozen=True, kw_only=True):
    position: int = 0
    original_position: int = 0
    """The line on the diff's old side, for a comment on one that was removed."""
    resolver: User | None = None


class Reviews(NamedTuple):
    submitted: list[Review]
    """With one for each reply. `node_id` is the id that a summary has as a comment."""
    inline: list[GiteaInline]


async def every_review(api: Api, place: Place) -> list[GiteaReview]:
    return await listed(api, place.repo, f"pulls/{place.number}/reviews", list[GiteaReview])


async def read_reviews(api: Api, place: Place, timeline: Sequence[Entry]) -> Reviews:
    """A review's own time is when it was begun. The timeline has when it was submitted."""
    summaries = {entry.review_id: entry for entry in timeline if entry.type == "review"}
    reviews = await every_review(api, place) if summaries else []
    known = [each for each in reviews if each.state in _STATES and each.id in summaries]
    lists = await asyncio.gather(*(_comments(api, place, each) for each in known))
    submitted = [_submitted(review, summaries[review.id]) for review in known]
    inline: list[GiteaInline] = []
    for review, comments in zip(known, lists, strict=True):
        for comment in _threaded(comments):
            if comment.id > summaries[review.id].id or comment.author != review.author:
                submitted.append(_as_review(comment, review))
                comment = replace(comment, pull_request_review_id=-comment.id)
            inline.append(comment)
    return Reviews(
        sorted(submitted, key=lambda review: int(review.node_id)),
        sorted(inline, key=lambda comment: comment.id),
    )


async def _comments(api: Api, place: Place, review: GiteaReview) -> list[GiteaInline]:
    path = f"pulls/{place.number}/reviews/{review.id}/comments"
    return await api.get(place.repo, path, list[GiteaInline]) if review.comments_count else []


def _threaded(comments: Sequence[GiteaInline]) -> list[GiteaInline]:
    """A thread is all that one review holds at one line."""
    roots: dict[tuple[str, int, int], int] = {}
    threaded = []
    for each in sorted(comments, key=lambda comment: comment.id):
        root = roots.setdefault((each.path, each.position, each.original_position), each.id)
        threaded.append(
            replace(
                each,
                line=each.position or None,
                original_line=each.original_position or None,
                in_reply_to_id=None if root == each.id else root,
            )
        )
    return threaded


def _submitted(review: GiteaReview, summary: Entry) -> Review:
    return replace(
        review,
        node_id=str(summary.id),
        state="DISMISSED" if review.dismissed else _STATES[review.state],
        body=summary.body,
        created_at=summary.created_at,
        updated_at=summary.updated_at,
        submitted_at=summary.created_at,
    )


def _as_review(reply: GiteaInline, answered: Review) -> Review:
    return replace(
        answered,
        id=-reply.id,
        node_id=str(reply.id),
        user=reply.user,
        state="COMMENTED",
        body="",
        html_url=reply.html_url,
        created_at=reply.created_at,
        updated_at=reply.created_at,
        submitted_at=reply.created_at,
    )
