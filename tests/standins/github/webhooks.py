"""Signed webhooks: GitHub's example payloads, with our objects laid over them."""

import asyncio
import hmac
import json
import uuid
from dataclasses import dataclass

import httpx

from tests.standins.github import shapes
from tests.standins.github.conversations import Pull
from tests.standins.github.description import example_webhooks


@dataclass
class Delivery:
    event: str
    action: str | None
    headers: dict
    body: bytes
    status: int | None = None


def signed(event, payload, secret):
    return sign(event, json.dumps(payload).encode(), secret, payload.get("action"))


def sign(event, body, secret, action=None):
    headers = {
        "content-type": "application/json",
        "x-github-event": event,
        "x-github-delivery": str(uuid.uuid4()),
        "x-hub-signature-256": "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest(),
    }
    return Delivery(event, action, headers, body)


def overlay(example, ours):
    if not (isinstance(example, dict) and isinstance(ours, dict)):
        return ours
    return example | {key: overlay(example.get(key), value) for key, value in ours.items()}


class Webhooks:
    def __init__(self, hub):
        self.hub = hub
        self.deliveries = []  # also those that had nowhere to go
        self.queue = asyncio.Queue()
        self.client = httpx.AsyncClient(trust_env=False, verify=False, timeout=10)

    async def send_forever(self):
        while True:
            await self.send(await self.queue.get())
            self.queue.task_done()

    async def send(self, delivery):
        try:
            reply = await self.client.post(
                self.hub.webhook_url or "", content=delivery.body, headers=delivery.headers
            )
            delivery.status = reply.status_code
        except httpx.TransportError:
            delivery.status = None
        return delivery.status

    def _emit(self, event, action, repo, login, **fields):
        examples = example_webhooks()[event]
        example = next((e for e in examples if e.get("action") == action), examples[0])
        fields |= {
            "repository": shapes.repository(repo),
            "sender": shapes.user(self.hub.account(login)),
            **({"action": action} if action else {}),
        }
        self.deliveries.append(signed(event, overlay(example, fields), self.hub.webhook_secret))
        if self.hub.webhook_url:
            self.queue.put_nowait(self.deliveries[-1])

    def issue(self, issue, action, login, **extra):
        if isinstance(issue, Pull):
            extra |= {"number": issue.number, "pull_request": shapes.pull(issue)}
            self._emit("pull_request", action, issue.repo, login, **extra)
        else:
            self._emit("issues", action, issue.repo, login, issue=shapes.issue(issue), **extra)

    def comment(self, comment, action, login, **extra):
        extra |= {"issue": shapes.issue(comment.issue), "comment": shapes.comment(comment)}
        self._emit("issue_comment", action, comment.repo, login, **extra)

    def review(self, review, action, login, **extra):
        shape = shapes.review(review) | {"state": review.state.lower(), "body": review.body or None}
        extra |= {"review": shape, "pull_request": shapes.listed_pull(review.pull)}
        self._emit("pull_request_review", action, review.repo, login, **extra)

    def inline_comment(self, comment, action, login, **extra):
        shape = {"line": None} | shapes.inline_comment(comment)
        extra |= {"comment": shape, "pull_request": shapes.listed_pull(comment.pull)}
        self._emit("pull_request_review_comment", action, comment.repo, login, **extra)

    def check(self, repo, check):
        bot, run = "github-actions[bot]", shapes.check_run(repo, check)
        branch = {"head_branch": repo.branch_at(check.sha)}
        action = "completed" if check.conclusion else "created"
        self._emit("check_run", action, repo, bot, check_run=run | {"check_suite": branch})
        if check.conclusion:
            suite = {key: run[key] for key in ("head_sha", "status", "conclusion", "pull_requests")}
            self._emit("check_suite", "completed", repo, bot, check_suite=suite | branch)
            workflow = shapes.workflow_run(repo, check)
            self._emit("workflow_run", "completed", repo, bot, workflow_run=workflow | branch)

    def status(self, repo, status):
        branches = [{"name": name} for name in [repo.branch_at(status.sha)] if name]
        fields = shapes.status(status) | {"sha": status.sha, "branches": branches}
        self._emit("status", None, repo, "ci[bot]", **fields)

    def push(self, repo, login, branch, commit):
        fields = {"ref": f"refs/heads/{branch}", "after": commit, "deleted": False}
        self._emit("push", None, repo, login, **fields)
