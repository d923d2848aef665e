import os
import re

import pytest

from contracts.problems import Problem
from services.admin import environment
from services.sources.registry import open_config

GOOD = """\
state_dir = "state"

[[repos]]
name = "acme/widgets"
forge = "local"
clone_url = "widgets"
verify = '''
make lint
make test'''

[team]
scope = "只改后端"
"""
REPO = '[[repos]]\nname = "a/b"\nforge = "local"\n'


@pytest.fixture
def file(tmp_path):
    (tmp_path / "superagent.toml").write_text(GOOD)
    return tmp_path / "superagent.toml"


def test_paths_are_relative_to_the_file(file):
    settings = open_config(file).settings
    assert settings.state == file.parent / "state"
    assert settings.repos[0].clone_url == str(file.parent / "widgets")


def test_a_file_saved_on_windows_means_the_same(file):
    clean = open_config(file).settings
    file.write_bytes(b"\xef\xbb\xbf" + GOOD.replace("\n", "\r\n").encode())
    assert open_config(file).settings == clean


@pytest.mark.parametrize("encoding", ["utf-16", "gbk"])
def test_another_encoding_is_refused_and_never_guessed(file, encoding):
    file.write_bytes(GOOD.encode(encoding))
    with pytest.raises(Problem, match="save it as UTF-8"):
        open_config(file)


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        ("[workers]\nslot = 2", "`workers.slot` is not a setting; the nearest is `workers.slots`"),
        ("[worker]\nslots = 2", "the nearest is `workers`"),
        ("[panel]\nslots = 2", "the nearest is `workers.slots`"),
        ('[panel]\nstate_dir = "x"', "move `state_dir` above the first [table]"),
        ('[workers]\nslots = "4"', "`workers.slots` must be a whole number from 1, without quotes"),
        ("[budget.day]\ndollars = inf", "`budget.day.dollars` must be a finite number"),
        ('[policy]\nmode = "Auto"', '`policy.mode` must be one of "auto", "observe", "off"'),
        ('[panel]\nlisten = "localhost:70000"', "`panel.listen` must be a host and port"),
        ("[metrics]\nlisten = 9000", "`metrics.listen` must be a host and port"),
        ('[broker]\nurl = "nats://host:99999"', "`broker.url` must be a URL"),
        ('[repos]\nname = "a/b"', "`repos` must be written as [[repos]]"),
        ('[[repos]]\nname = "a/b"', "`repos[1]` needs a `forge`"),
        (f'{REPO}network = "example.com"', "`repos[1].network` must be a list"),
        (f'{REPO}auto_merge = "false"', "must be true or false"),
        (f'{REPO}clone_url = "x"\n' * 2, "two repos are named `a/b`"),
        ('[models.worker]\nname = "m"\napi_base = "localhost:80"', "begins with http://"),
        ('state_dir = "$HOME/state"', "variables are not expanded"),
        ('[runner]\nrepos = ["a/b"]', "`runner.repos` names `a/b`, which is not in [[repos]]"),
        ('state_dir = ""', "`state_dir` is empty"),
        ("[workers]\nslots = 1\nslots = 2", "line 3"),
        ("\n", "is empty"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("#" * 2_000_000, "over the limit", id="huge"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(file, text, sentence):
    file.write_text(text)
    with pytest.raises(Problem, match=re.escape(sentence)):
        open_config(file)


@pytest.mark.parametrize(
    "text",
    [
        '[models.worker]\nname = "m"\napi_key = "hunter2"',
        '[models.worker]\nname = "m"\napi_key_env = "sk-hunter2"',
        f'{REPO}clone_url = "https://hunter2@example.com/a/b.git"',
        '[broker]\nurl = "nats://me:hunter2@example.com"',
    ],
)
def test_a_secret_in_the_file_is_refused_without_being_repeated(file, text):
    file.write_text(text)
    with pytest.raises(Problem, match="environment") as raised:
        open_config(file)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("half_saved", ["", "[workers"])
def test_a_file_that_turns_invalid_leaves_the_old_settings_in_force(file, half_saved):
    config = open_config(file)
    before = config.settings
    file.write_text(half_saved)
    assert config.refresh()
    assert config.settings is before
    assert str(file) in config.problem
    file.write_text(f"{GOOD}[workers]\nslots = 9")
    config.refresh()
    assert (config.settings.workers.slots, config.problem, config.pending) == (9, "", "")


def test_a_change_that_needs_a_restart_says_so(file):
    config = open_config(file)
    file.write_text(GOOD.replace('"state"', '"elsewhere"'))
    config.refresh()
    assert config.settings.state.name == "state"
    assert config.pending == "Restart superagent to apply the change to `state_dir`."


def test_promise_8_a_role_keeps_only_its_own_secrets(file):
    file.write_text(f'{GOOD}[models.worker]\nname = "openai/own"\napi_key_env = "OWN"')
    secrets = {"DEEPSEEK_API_KEY", "OWN", "SUPERAGENT_PING_URL", "AWS_SECRET_ACCESS_KEY"}
    settings, whole = open_config(file).settings, dict.fromkeys({"PATH", *secrets}, "x")
    kept = {
        role: set(environment.of_role(settings, role, whole)) - {"PATH"}
        for role in ("router", "executor", "watchdog", "runner")
    }
    assert kept == {
        "router": {"DEEPSEEK_API_KEY"},
        "executor": {"OWN"},
        "watchdog": {"DEEPSEEK_API_KEY", "SUPERAGENT_PING_URL"},
        "runner": set(),
    }


def test_stored_secrets_are_private_exact_and_win_over_the_shell(file, monkeypatch):
    odd = '-----BEGIN-----\nit\'s \\n $HOME #1 "q"\n-----END-----\n'
    monkeypatch.setenv("AN_ODD_TOKEN", "")
    settings = open_config(file).settings
    environment.store_secrets(settings, {"AN_ODD_TOKEN": odd})
    monkeypatch.setenv("AN_ODD_TOKEN", "the developer's own")
    environment.open_with_secrets(file)
    assert os.environ["AN_ODD_TOKEN"] == odd
    assert environment.secrets_file(settings).stat().st_mode & 0o777 == 0o600
