"""Rounds that follow a stop, a failure or a draft."""

from tests.executor.rig import working_without_recall
from tests.standins.model import report


async def test_words_after_a_retry_instruct_the_worker(tmp_path):
    async with working_without_recall(tmp_path, [report("failed", "No."), "Done."]) as rig:
        await rig.ask()
        await rig.ask("/retry with the older API")
        assert "with the older API\n</message>" in rig.calls[-1].news


async def test_a_worker_that_waits_for_nothing_else_waits_for_a_person_and_says_so(tmp_path):
    async with working_without_recall(tmp_path, report("waiting", "Tell me when.")) as rig:
        assert await rig.ask() == "Tell me when."
        assert rig.ticket.stage == "question"
