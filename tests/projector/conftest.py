import pytest

from tests.projector.rig import Rig


@pytest.fixture
def rig(tmp_path):
    made = Rig(tmp_path / "projections.duckdb")
    yield made
    made.store.close()
