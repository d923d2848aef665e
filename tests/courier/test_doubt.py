from contracts.decisions import Filtered
from contracts.effects import Publish
from contracts.ids import decision_id
from contracts.steps import HandedBack
from services.courier.schedule import turns
from services.runtime.settings import Courier
from tests.dispatcher.world import World, a_change


def test_promise_06_nothing_is_pushed_while_a_handed_back_message_is_judged():
    world = World()

    def pushes():
        return [t for t in turns(world.state, Courier(), 0) if isinstance(t.owed.effect, Publish)]

    world.ask()
    perhaps_a_stop = world.deliver()
    world.step(HandedBack, trigger=perhaps_a_stop.id, reason="")
    world.report(change=a_change())
    assert pushes() == []
    asleep_since = world.state.revision
    world.happen(
        Filtered(id=decision_id(world.state.decisions + 1), reasons={perhaps_a_stop.id: ""})
    )
    assert (len(pushes()), world.state.revision > asleep_since) == (1, True)
