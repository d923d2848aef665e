"""The stand-in refuses what GitHub refuses; otherwise tests that pass against it prove little."""

import asyncio

import httpx
import pytest

from tests.standins.github.git import ENVIRONMENT


@pytest.fixture
async def api(hub, repo):
    headers = {"authorization": f"Bearer {hub.token}"}
    base_url = f"{hub.api_url}/repos/acme/widgets"
    async with httpx.AsyncClient(base_url=base_url, headers=headers, trust_env=False) as client:
        yield client


async def test_a_request_outside_the_description_is_refused_and_recorded(hub, repo, api):
    repo.open_issue("alice", "Bug")
    assert (await api.post("issues/1/comments", json={"text": "hi"})).status_code == 422
    assert (await api.get("issues", params={"state": "shut"})).status_code == 422
    assert len(hub.violations) == 2
    hub.violations.clear()


async def test_lists_are_paged_and_an_unchanged_page_costs_no_quota(hub, repo, api):
    for _ in range(31):
        repo.open_issue("alice", "Bug")
    first = await api.get("issues")
    assert len(first.json()) == 30
    assert len((await api.get(first.links["next"]["url"])).json()) == 1
    again = await api.get("issues", headers={"if-none-match": first.headers["etag"]})
    assert (again.status_code, hub.spent["superagent"]) == (304, 2)


async def test_limits_on_size_rate_and_token_life_hold(hub, repo, api):
    repo.open_issue("alice", "Bug")
    assert (await api.post("issues/1/comments", json={"body": "x" * 65_537})).status_code == 422
    hub.hourly_quota = 1
    assert (await api.get("issues")).status_code == 403
    hub.tokens[hub.token].expires = hub.now()
    assert (await api.get("issues")).status_code == 401


async def test_a_dropped_reply_still_takes_effect(hub, repo, api):
    issue = repo.open_issue("alice", "Bug")
    hub.fail_next("issues/create-comment", "drop")
    with pytest.raises(httpx.TransportError):
        await api.post("issues/1/comments", json={"body": "Done."})
    assert issue.said_by("superagent") == ["Done."]


async def test_a_push_needs_a_token_and_can_become_a_merged_pull_request(hub, repo, api, tmp_path):
    async def git(*arguments):
        process = await asyncio.create_subprocess_exec(
            "git", *arguments, cwd=tmp_path, env=ENVIRONMENT | {"GIT_TERMINAL_PROMPT": "0"}
        )
        return await process.wait()

    repo.commit("alice", "draft", {"app.py": "fixed\n"})
    assert await git("clone", "-q", repo.clone_url, "clone") == 0
    push = ("-C", "clone", "push", "-q")
    assert await git(*push, "origin", "origin/draft:refs/heads/fix") != 0
    with_token = repo.clone_url.replace("//", f"//x-access-token:{hub.token}@")
    assert await git(*push, with_token, "origin/draft:refs/heads/fix") == 0
    opened = await api.post("pulls", json={"title": "Fix", "head": "fix", "base": "main"})
    assert opened.status_code == 201
    assert (await api.put("pulls/1/merge", json={"sha": "0" * 40})).status_code == 409
    assert (await api.put("pulls/1/merge", json={})).status_code == 200
    assert repo.read("main", "app.py") == "fixed\n"
