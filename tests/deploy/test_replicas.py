"""Replicas that start at the same moment, as Compose starts them."""

from tests.support.system import running


async def test_either_of_two_ingests_that_started_together_works_alone(tmp_path):
    for leaving in ("ingest", "ingest#2"):
        settings = {"ingest": {"listen": "127.0.0.1:0"}}
        async with running(tmp_path / leaving[-1], settings, ("ingest", "ingest#2")) as system:
            await system.stop(leaving)
            said = await system.say("Is anyone there?")
            assert await system.texts.get(said.text) == "Is anyone there?"
