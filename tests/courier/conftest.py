import pytest

from tests.standins.github import serve_github
from tests.support.values import REPO


@pytest.fixture
async def hub(tmp_path, monkeypatch):
    async with serve_github(tmp_path) as hub:
        monkeypatch.setenv("GITHUB_TOKEN", hub.token)
        monkeypatch.setenv("GITHUB_MERGE_TOKEN", hub.merge_token)
        hub.writes_per_minute = 10_000
        yield hub


@pytest.fixture
def repo(hub):
    return hub.create_repo(REPO, {"app.py": "one\n"})


@pytest.fixture
def issue(repo):
    return repo.open_issue("alice", "It crashes")


@pytest.fixture
def settings(hub, repo):
    return {
        "github": {"api_url": hub.api_url},
        "repos": [{"name": REPO, "forge": "github", "auto_merge": True}],
    }
