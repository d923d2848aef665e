"""Whatever GitHub's description allows a field to be, we can decode it."""

import msgspec
import pytest
from msgspec import inspect

from services.sources.forges.shapes import (
    Comment,
    InlineComment,
    Issue,
    PullRequest,
    Repository,
    Review,
    User,
)
from services.sources.github import ci, hooks
from services.sources.github.events import Event
from tests.standins.github.description import json_schema, package

REPLIES = {
    "users/get-authenticated": User,
    "repos/get": Repository,
    "issues/list-for-repo": list[Issue],
    "issues/list-comments-for-repo": list[Comment],
    "issues/list-events-for-repo": list[Event],
    "issues/list-events": list[Event],
    "pulls/get": PullRequest,
    "pulls/list": list[PullRequest],
    "pulls/list-reviews": list[Review],
    "pulls/list-review-comments": list[InlineComment],
    "checks/list-for-ref": ci._Page,
    "actions/list-workflow-runs-for-repo": ci._Page,
    "actions/list-jobs-for-workflow-run": ci._Page,
    "repos/get-combined-status-for-ref": ci._Page,
}


@pytest.fixture(scope="module")
def described():
    path = package("@octokit/openapi") / "generated" / "api.github.com.json"
    return msgspec.json.decode(path.read_bytes())


def misfits(described, schema, kind, at=""):
    """Fields that may be null where we take none."""
    if "$ref" in schema:
        schema = described["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    kinds = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    if schema.get("nullable") and inspect.NoneType() not in kinds:
        yield at
    for part in (*schema.get("allOf", ()), *schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from misfits(described, part, kind, at)
    for each in kinds:
        if isinstance(each, inspect.CollectionType) and "items" in schema:
            yield from misfits(described, schema["items"], each.item_type, at)
        for field in getattr(each, "fields", ()):
            if inner := schema.get("properties", {}).get(field.name):
                yield from misfits(described, inner, field.type, f"{at}.{field.name}")


def test_no_null_in_a_reply_or_a_webhook_breaks_decoding(described):
    found, checked = set(), 0
    for methods in described["paths"].values():
        if shape := REPLIES.get(name := methods.get("get", {}).get("operationId")):
            schema = json_schema(methods["get"]["responses"]["200"])
            found |= set(misfits(described, schema, inspect.type_info(shape), name))
            checked += 1
    for methods in described["x-webhooks"].values():
        event = methods["post"]["x-github"]["subcategory"]
        if event in hooks.EVENTS:
            schema = json_schema(methods["post"]["requestBody"])
            found |= set(misfits(described, schema, inspect.type_info(hooks.Payload), event))
            checked += 1
    assert not found and checked > len(REPLIES) + 50
