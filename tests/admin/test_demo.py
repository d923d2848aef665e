import subprocess
import sys
import zipfile

from hatchling.builders.wheel import WheelBuilder

from services.admin.demo.stage import staged
from services.admin.providers import PROVIDERS
from tests.support.processes import ROOT, superagent


def test_the_demo_runs_from_a_wheel_far_from_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "installed")
    # The user's own folder of that name must not be taken for ours.
    (tmp_path / "here/services").mkdir(parents=True)
    (tmp_path / "here/services/__init__.py").write_text("raise SystemExit('shadowed')")
    (tmp_path / "temp").mkdir()
    variables = {"PYTHONPATH": tmp_path / "installed", "TMPDIR": tmp_path / "temp"}
    done = superagent(None, "demo", "--once", env=variables, cwd=tmp_path / "here")
    assert (done.returncode, done.stderr) == (0, "")
    for words in ("the model is a SCRIPT", "Opens T-1", "Checks passed", "+    share, left_over"):
        assert words in done.stdout
    assert not list((tmp_path / "temp").iterdir())


async def test_the_demo_keeps_out_of_a_deployment_that_the_environment_names(tmp_path, monkeypatch):
    monkeypatch.setenv("SUPERAGENT_STATE_DIR", str(tmp_path))
    monkeypatch.setenv("SUPERAGENT_BROKER_URL", "tls://broker:4222")
    async with staged() as stage:
        assert not stage.config.settings.broker.url and not list(tmp_path.iterdir())


async def test_with_a_key_the_demo_has_a_real_model_and_a_real_bug(monkeypatch):
    for provider in PROVIDERS:
        monkeypatch.delenv(provider.key_variable, raising=False)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "never-used-here")
    async with staged() as stage:
        worker = stage.config.settings.models.worker
        assert (worker.name.partition("/")[0], worker.api_base) == ("anthropic", "")
        program = "from bills import split; print(sum(split(1000, 3)))"
        assert (
            subprocess.check_output([sys.executable, "-c", program], cwd=stage.repository)
            == b"999\n"
        )
