"""What REST cannot do. Every document is about one node, `$id`."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from services.sources.forges.api import Api, Denied
from services.sources.forges.places import Place
from services.sources.forges.shapes import GHOST, Edit, User
from services.sources.protocol import TryAgain

LAST_EDIT = """query($id: ID!) { node(id: $id) { ... on Comment {
  lastEditedAt
  editor { __typename login ... on User { databaseId } ... on Bot { databaseId } } } } }"""
THREADS = """query($id: ID!, $after: String) { node(id: $id) { ... on PullRequest {
  reviewThreads(first: 100, after: $after) {
    nodes { id isResolved comments(first: 1) { nodes { id } } }
    pageInfo { hasNextPage endCursor } } } } }"""
TEMPLATES = """query($id: ID!) { node(id: $id) { ... on Repository {
  pullRequestTemplates { body } } } }"""
READY = """mutation($id: ID!) {
  markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }"""
DRAFT = """mutation($id: ID!) {
  convertPullRequestToDraft(input: {pullRequestId: $id}) { clientMutationId } }"""
REACT = """mutation($id: ID!, $content: ReactionContent!) {
  addReaction(input: {subjectId: $id, content: $content}) { clientMutationId } }"""
_REPLY = """reply{n}: addPullRequestReviewThreadReply(input: {{pullRequestReviewId: $id,
  pullRequestReviewThreadId: $thread{n}, body: $body{n}}}) {{ clientMutationId }}"""
_REPLIES_A_REQUEST = 20
_STATUSES = {"NOT_FOUND": 404, "FORBIDDEN": 403}


class Thread(NamedTuple):
    id: str
    is_resolved: bool


def replies_document(count: int) -> str:
    declared = "".join(f", $thread{n}: ID!, $body{n}: String!" for n in range(count))
    fields = "\n".join(_REPLY.format(n=n) for n in range(count))
    return f"mutation($id: ID!{declared}) {{ {fields} }}"


class GraphQL:
    def __init__(self, api: Api, url: str) -> None:
        self._api = api
        self._url = url

    async def ask(self, repo: str, document: str, node: str, **variables: object) -> Any:
        body = {"query": document, "variables": {"id": node, **variables}}
        writes = document.startswith("mutation")
        reply = await self._api.request("POST", repo, self._url, body=body, writes=writes)
        answer = self._api.decode(reply.content, dict[str, Any])
        if not (errors := answer.get("errors")):
            return answer["data"].get("node")
        said = str(errors[0].get("message", "")).rstrip(".")
        if "something went wrong" in said.lower():  # Its words for a 500.
            raise TryAgain(f"GitHub fails a request about {repo}: it will be asked again.")
        problem = f"GitHub refuses a request about {repo} ({said}): run `superagent doctor`."
        raise Denied(problem, _STATUSES.get(errors[0].get("type"), 422), said)

    async def last_edit(self, repo: str, node: str) -> Edit | None:
        found = await self.ask(repo, LAST_EDIT, node)
        if not found["lastEditedAt"]:
            return None
        editor, by = found["editor"], GHOST
        if editor and editor.get("databaseId"):
            suffix = "[bot]" if editor["__typename"] == "Bot" else ""  # REST has it; this lacks it.
            by = User(editor["databaseId"], editor["login"] + suffix, editor["__typename"])
        return Edit(datetime.fromisoformat(found["lastEditedAt"]), by)

    async def threads(self, place: Place, pull_node: str) -> dict[str, Thread]:
        """The review threads, by their first comments' nodes."""
        found: dict[str, Thread] = {}
        after = None
        while True:
            page = (await self.ask(place.repo, THREADS, pull_node, after=after))["reviewThreads"]
            for thread in page["nodes"]:
                for comment in thread["comments"]["nodes"]:
                    found[comment["id"]] = Thread(thread["id"], thread["isResolved"])
            if not page["pageInfo"]["hasNextPage"]:
                return found
            after = page["pageInfo"]["endCursor"]

    async def template(self, repo: str, repo_node: str) -> str:
        """With several to choose from, none is the repository's default."""
        templates = (await self.ask(repo, TEMPLATES, repo_node))["pullRequestTemplates"] or []
        return (templates[0]["body"] or "") if len(templates) == 1 else ""

    async def reply(self, repo: str, review_node: str, replies: Sequence[tuple[str, str]]) -> None:
        """Adds pairs of a thread and words to a pending review."""
        for start in range(0, len(replies), _REPLIES_A_REQUEST):
            batch = replies[start : start + _REPLIES_A_REQUEST]
            variables = {f"thread{n}": thread for n, (thread, _) in enumerate(batch)}
            variables |= {f"body{n}": words for n, (_, words) in enumerate(batch)}
            await self.ask(repo, replies_document(len(batch)), review_node, **variables)
