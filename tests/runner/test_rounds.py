import pytest

from contracts import runner as wire
from services.runtime.hands import RunnerRefused
from tests.runner.rig import FILES, rig
from tests.support.repositories import commit, git

CHECK = "python3 -c 'import app; assert app.add(1, 2) == 3'"


async def test_a_change_leaves_as_a_verified_bundle(tmp_path):
    async with rig(tmp_path, verify=CHECK) as at:
        worker = at.worker()
        prepared = await worker.begin()
        assert (prepared.created, prepared.base, prepared.checks) == (True, "main", (CHECK,))
        assert (await worker.save()).on_forge

        assert not (await worker.run(CHECK)).passed
        edited = await worker.edit("edit", "app.py", "a - b", "a + b")
        assert edited == wire.Written((2,), ("app.py",))
        committed = await worker.save("Add instead of subtracting")
        assert (committed.files, committed.added_lines) == (("app.py",), 1)
        assert not committed.on_forge
        verified = await worker.check(committed)
        assert verified.passed and [check.command for check in verified.checks] == [CHECK]
        at_base = await worker.check(committed, at_base=True)
        assert (at_base.commit, at_base.passed) == (prepared.base_commit, False)

        await at.deliver(worker, committed)
        assert "a + b" in git(at.forge, "show", f"{worker.branch}:app.py")
