import pytest

from tests.feishu.rig import Team
from tests.standins.feishu import FeishuStandIn


@pytest.fixture
async def feishu(monkeypatch):
    async with FeishuStandIn() as standin:
        for name, value in standin.environment.items():
            monkeypatch.setenv(name, value)
        yield standin
        assert not standin.mentioned_everyone


@pytest.fixture
def team(feishu, tmp_path):
    return Team(feishu, tmp_path)


@pytest.fixture
def model(model):
    yield model
    assert not model.refusals
