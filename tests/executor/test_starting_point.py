from msgspec.structs import replace

from contracts.triggers import Pull
from services.executor.inputs import starting_point
from tests.dispatcher.world import PULL_THREAD, World
from tests.support.values import OUTSIDER

PULL = Pull(thread=PULL_THREAD, number=2, url="", branch="b", base="main", head="a1", ref="refs/2")


def test_a_fork_is_taken_at_the_commit_that_the_latest_asker_saw():
    world, fork = World(), replace(PULL, fork=True)
    world.ask(thread=PULL_THREAD, pull=fork)
    world.deliver("context", thread=PULL_THREAD, pull=replace(fork, head="b2"), actor=OUTSIDER)
    assert starting_point(world["T-1"]) == "a1"
    world.deliver(thread=PULL_THREAD, pull=replace(fork, head="c3"))
    assert starting_point(world["T-1"]) == "c3"


def test_a_teammates_branch_is_followed():
    world = World()
    assert starting_point(world[world.ask(thread=PULL_THREAD, pull=PULL)]) == "refs/2"
