"""Rounds that follow a failure or a wait, and repositories out of the ordinary."""

from tests.executor.rig import FILES, FIX, VERIFY, working_without_recall
from tests.standins.model import report, shell
from tests.support.repositories import commit, git, make_repository


async def test_words_after_a_retry_instruct_the_worker(tmp_path):
    async with working_without_recall(tmp_path, [report("failed", "No."), "Done."]) as rig:
        await rig.ask()
        await rig.ask("/retry with the older API")
        assert "with the older API\n</message>" in rig.calls[-1].news


async def test_a_worker_that_waits_for_nothing_else_waits_for_a_person_and_says_so(tmp_path):
    async with working_without_recall(tmp_path, report("waiting", "Tell me when.")) as rig:
        assert await rig.ask() == "Tell me when."
        assert rig.ticket.stage == "question"


async def test_a_shallow_clone_is_worked_on_and_gets_its_branch(tmp_path):
    whole, shallow = make_repository(tmp_path / "whole", FILES), tmp_path / "shallow"
    commit(whole, {"README.md": "Newer"})
    git(tmp_path, "clone", "--depth=1", whole.as_uri(), shallow)
    script = [shell(FIX), "Fixed.", shell("echo 1 > more"), "Added."]
    repo = {"clone_url": str(shallow), "verify": VERIFY}
    async with working_without_recall(tmp_path, script, repo=repo) as rig:
        assert "Checks passed" in await rig.ask()
        commit(shallow, {"README.md": "Newest"})
        assert "Checks passed" in await rig.ask("More")
        assert git(shallow, "show", f"{rig.ticket.branch}:more") == "1"
