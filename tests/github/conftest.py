import pytest

from tests.standins.github import serve_github


@pytest.fixture
async def hub(tmp_path):
    async with serve_github(tmp_path) as hub:
        yield hub


@pytest.fixture
def repo(hub):
    return hub.create_repo("acme/widgets", {"app.py": "one\ntwo\nthree\n"})
