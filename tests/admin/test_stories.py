"""From an operator's chair, with the real commands."""

import asyncio
import os
from contextlib import ExitStack
from unittest import mock

from services.admin.init.answers import Answers
from services.admin.init.steps import initialise
from tests.standins.github import serve_github
from tests.standins.model import KEY, KEY_ENV, ScriptedModel, report, shell
from tests.support.processes import Process, wait_until
from tests.support.repositories import make_repository
from tests.support.system import free_address, running

AGENT = "superagent"


async def test_promise_12_up_killed_in_mid_ticket_ends_with_one_pull_request_and_one_reply(
    tmp_path,
):
    """The configuration and its secrets are what `init` wrote, as for a new user."""
    config, ingest, model = tmp_path / "superagent.toml", free_address(), ScriptedModel()

    def stall_once(request):
        model.stall("worker")
        return shell("echo four >> app.py")

    model.worker = [stall_once, report("ready", "Added four.")]
    async with serve_github(tmp_path) as hub:
        repo = hub.create_repo("acme/widgets", {"app.py": "three\n"})
        given = {
            "repo": f"{hub.url}/acme/widgets.git",
            "forge": "github",
            "verify": "grep four app.py",
            "model": "deepseek/deepseek-v4-pro",
            "api-base": model.url,
            "DEEPSEEK_API_KEY": KEY,
            "github-api-url": hub.api_url,
            "github-token": hub.token,
            "github-operator": "alice",
        }
        with model, ExitStack() as processes:
            with mock.patch.dict(os.environ):
                answers = Answers(given, print, None)
                await initialise(answers, config, str(tmp_path / "state"), overwrite=False)
            with config.open("a") as file:
                file.write(f'[ingest]\nlisten = "{ingest}"\n[panel]\nlisten = "{free_address()}"\n')
                file.write("[workers]\njob_after_seconds = 60\nconfirm_after_seconds = 600\n")

            def start():
                secret = {"GITHUB_WEBHOOK_SECRET": hub.webhook_secret}
                return processes.enter_context(Process(config, "up", env=secret))

            async def until(condition):
                await asyncio.to_thread(wait_until, condition, explain=lambda: up.output)

            up = start()
            await until(lambda: "is ready" in up.output)
            hub.webhook_url = f"http://{ingest}/hooks/github"
            issue = repo.open_issue("alice", "It stops at three", "@superagent please count on")
            await until(lambda: len(model.asked("worker")) == 2)
            up.kill()
            up = start()
            model.release()
            await until(lambda: issue.said_by(AGENT))
            assert await asyncio.to_thread(up.stop) == 0

    [pull], [reply] = repo.pulls, issue.said_by(AGENT)
    assert "Added four." in reply and f"/pull/{pull.number}" in reply and "Checks passed" in reply
    assert repo.read(pull.head_sha, "app.py") == "three\nfour\n"
    assert len(model.asked("router")) == 1
    assert "Traceback" not in up.output and hub.token not in config.read_text()


async def test_promise_1_a_request_outlasts_a_missing_key_and_a_wrong_one(tmp_path, monkeypatch):
    forge = make_repository(tmp_path / "forge", {"app.py": ""})
    with ScriptedModel() as model:
        repos = [{"name": "widgets", "forge": "local", "clone_url": str(forge)}]
        monkeypatch.delenv(KEY_ENV)
        async with running(tmp_path, {"repos": repos, "models": model.settings}) as system:

            async def router_says(sentence):
                await system.until(
                    lambda: sentence in system.services["router"].presence().problems
                )

            async def restart_with(key):
                await system.stop("router")
                monkeypatch.setenv(KEY_ENV, key)
                await system.start("router")

            await system.say("What does app.py do?")
            await router_says(f"There is no key for deepseek/deepseek-flash: set {KEY_ENV}.")
            await system.until(system.sent)
            await restart_with("a-wrong-key")
            await router_says(f"deepseek/deepseek-flash refuses the key: check {KEY_ENV}.")
            await restart_with(KEY)
            await system.until(lambda: system.stage("T-1") == "done")
            await system.settled()
            kept, result = [await system.words(post) for post in system.sent()]
            assert "Your request is kept" in kept and result == "Done."
