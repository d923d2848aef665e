import nats.errors
from nats.js.manager import JetStreamManager

from tests.support.system import running


async def test_ingest_starts_although_the_broker_misses_a_request(tmp_path, monkeypatch):
    answer, missed = JetStreamManager.consumer_info, []

    async def miss_the_first(*arguments, **options):
        if not missed:
            missed.append(None)
            raise nats.errors.TimeoutError
        return await answer(*arguments, **options)

    monkeypatch.setattr(JetStreamManager, "consumer_info", miss_the_first)
    async with running(tmp_path, roles=("ingest",)) as system:
        said = await system.say("Is anyone there?")
        assert missed and await system.texts.get(said.text) == "Is anyone there?"
