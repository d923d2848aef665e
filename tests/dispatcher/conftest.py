import pytest

from tests.dispatcher.world import World


@pytest.fixture
def world():
    return World()
