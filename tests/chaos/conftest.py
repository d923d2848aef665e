from tests.feishu.conftest import feishu, model, team
from tests.github.conftest import hub, repo

__all__ = ["feishu", "hub", "model", "repo", "team"]
