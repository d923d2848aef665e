import pytest

from tests.router.desk import Desk


@pytest.fixture
def desk():
    return Desk()
