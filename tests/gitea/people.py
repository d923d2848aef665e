"""What people and CI do in a repository of the real Gitea.

Alice administers it, Bob writes, Rita reads, and Olga is a stranger.
"""

import asyncio
import base64
import itertools
import time
from contextlib import asynccontextmanager

import httpx

from tests.gitea.server import AGENT, MERGER, PASSWORD, ROOT
from tests.support.waiting import eventually

SECRET = "the webhook's secret"
EVENTS = ["issues", "pull_request", "status", "workflow_job"]
"""The first two stand for all the events of their kind."""
_COLLABORATORS = {"alice": "admin", "bob": "write", "rita": "read", AGENT: "write", MERGER: "write"}
_numbers = itertools.count(1)


@asynccontextmanager
async def new_repository(server):
    async with httpx.AsyncClient(base_url=f"{server.url}/api/v1", timeout=60) as client:
        repo = Repository(server, client, f"acme/widgets-{next(_numbers)}")
        name = repo.name.partition("/")[2]
        await repo.call(ROOT, "POST", "/orgs/acme/repos", name=name, default_branch="main")
        for login, level in _COLLABORATORS.items():
            await repo.call(ROOT, "PUT", f"collaborators/{login}", permission=level)
        yield repo


async def seconds_later(seconds=1):
    """Gitea's times are whole seconds."""
    await asyncio.sleep(seconds - time.time() % 1 + 0.01)


class Repository:
    def __init__(self, server, client, name):
        self.server, self.client, self.name = server, client, name
        self.environment = {
            "GITEA_TOKEN": server.tokens[AGENT],
            "GITEA_MERGE_TOKEN": server.tokens[MERGER],
            "GITEA_WEBHOOK_SECRET": SECRET,
        }

    def settings(self, repo=(), **section):
        return {
            "repos": [{"name": self.name, "forge": "gitea", **dict(repo)}],
            "gitea": {"api_url": f"{self.server.url}/api/v1", **section},
        }

    def thread(self, number):
        return f"gitea:{self.name}#{number}"

    async def call(self, who, method, path, upload=None, **body):
        path = path if path.startswith("/") else f"/repos/{self.name}/{path}".rstrip("/")
        headers = {"authorization": f"Bearer {self.server.tokens[who]}"}
        reply = await self.client.request(
            method, path, json=body or None, files=upload, headers=headers
        )
        assert reply.is_success, reply.text
        is_json = reply.content and "json" in reply.headers["content-type"]
        return reply.json() if is_json else reply.text

    async def get(self, path):
        return await self.call(ROOT, "GET", path)

    async def send_webhooks_to(self, url):
        config = {"url": url, "content_type": "json", "secret": SECRET}
        hook = {"type": "gitea", "active": True, "events": EVENTS, "config": config}
        await self.call(ROOT, "POST", "hooks", **hook)

    async def commit(self, who, files, branch="main", **more):
        changes = [
            {
                "operation": "upload",
                "path": path,
                "content": base64.b64encode(text.encode()).decode(),
            }
            for path, text in files.items()
        ]
        made = await self.call(who, "POST", "contents", files=changes, branch=branch, **more)
        return made["commit"]["sha"]

    async def open_issue(self, who, title, body="", **more):
        return (await self.call(who, "POST", "issues", title=title, body=body, **more))["number"]

    async def open_pull(self, who, title, files, branch="topic"):
        await self.commit(who, files, new_branch=branch)
        opened = await self.call(who, "POST", "pulls", title=title, head=branch, base="main")
        return opened["number"]

    async def comment(self, who, number, body):
        return (await self.call(who, "POST", f"issues/{number}/comments", body=body))["id"]

    async def said_by(self, who, number):
        comments = await self.get(f"issues/{number}/comments")
        return [each["body"] for each in comments if each["user"]["login"] == who]

    async def review(self, who, number, event, body="", comments=()):
        inline = [{"path": p, "new_position": line, "body": text} for p, line, text in comments]
        review = {"event": event, "body": body, "comments": inline}
        return (await self.call(who, "POST", f"pulls/{number}/reviews", **review))["id"]

    async def reviews_by(self, who, number):
        """Each as its summary, and its comments as `review` takes them."""
        found = []
        for review in await self.get(f"pulls/{number}/reviews"):
            if review["user"]["login"] == who:
                inline = await self.get(f"pulls/{number}/reviews/{review['id']}/comments")
                comments = sorted((c["path"], c["position"], c["body"]) for c in inline)
                found.append((review["body"], comments))
        return found

    async def set_status(self, commit, state, context="test", **more):
        await self.call("bob", "POST", f"statuses/{commit}", state=state, context=context, **more)

    async def in_browser(self, who, page, **form):
        """For what the API cannot do: reply in a review thread, or resolve one."""
        async with httpx.AsyncClient(base_url=self.server.url, timeout=60) as browser:
            await browser.post("/user/login", data={"user_name": who, "password": PASSWORD})
            await browser.get("/user/settings")
            form |= {"_csrf": browser.cookies["_csrf"], "origin": "timeline"}
            (await browser.post(f"/{self.name}/{page}", data=form)).raise_for_status()

    async def reply(self, who, number, review, path, line, text):
        form = {"reply": review, "path": path, "line": line, "side": "proposed", "content": text}
        await self.in_browser(
            who, f"pulls/{number}/files/reviews/comments", single_review="true", **form
        )

    async def fail_a_job(self, log):
        """As an Actions runner would, for the next job that waits."""
        token = (await self.call(ROOT, "POST", "actions/runners/registration-token"))["token"]
        headers = {}

        async def tell(method, **body):
            url = f"{self.server.url}/api/actions/runner.v1.RunnerService/{method}"
            return (await self.client.post(url, json=body, headers=headers)).json()

        runner = (await tell("Register", name="ci", token=token, labels=["any"]))["runner"]
        headers |= {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}

        async def next_task():
            return (await tell("FetchTask")).get("task")

        task, now = (await eventually(next_task))["id"], "2027-01-01T00:00:00Z"
        rows = [{"time": now, "content": line} for line in log.splitlines()]
        await tell("UpdateLog", taskId=task, rows=rows, noMore=True)
        await tell("UpdateTask", state={"id": task, "result": "RESULT_FAILURE", "stoppedAt": now})
