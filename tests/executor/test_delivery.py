from contracts.effects import Publish
from tests.executor.rig import FIX, VERIFY, working
from tests.standins.model import call, report, shell
from tests.support.repositories import commit, git


async def test_a_request_becomes_a_verified_branch_and_a_follow_up_updates_it(tmp_path):
    script = [
        shell(FIX),
        report("ready", "add now adds: 2 + 3 = 5.", title="Make add add"),
        call("write", path="docs/add.md", content="It adds.\n"),
        report("ready", "Documented it."),
        "It uses `+`.",
        report("ready", ""),
    ]
    async with working(tmp_path, script, repo={"verify": VERIFY}) as rig:
        words = await rig.ask()
        assert words.startswith("add now adds: 2 + 3 = 5.")
        assert "a + b" in rig.delivered("app.py")
        assert git(rig.forge, "log", "-1", "--format=%s", rig.ticket.branch) == "Make add add"
        assert "Now also changed: app.py" in rig.calls[1].news
        change = rig.reports[0].change
        assert (change.verified, change.files, change.lines) == ("passed", ("app.py",), 2)
        assert await rig.system.texts.get(change.passed_commands) == VERIFY

        assert "Documented it." in await rig.ask("Document it too")
        assert rig.delivered("docs/add.md") == "It adds."

        assert await rig.ask("How does it work?") == "It uses `+`."
        await rig.say("Thanks")
        await rig.until(lambda: len(rig.reports) == 4)
        await rig.system.settled()
        assert len(rig.system.sent()) == 3
        assert len(rig.system.ordered(Publish)) == 2
        assert len(rig.model.asked("router")) == 1
        for earlier, later in zip(rig.calls, rig.calls[1:], strict=False):
            assert later.prompt.startswith(earlier.prompt)
