import base64
import json

import pytest

from services.runtime import redaction
from services.runtime.redaction import redact

PEM = "PRIVATE KEY-----"
SECRETS = [
    "ghp_" + "a1" * 18,
    "ghs_12345_" + "eyJhbGciOiJSUzI1NiJ9.eyJpc3MiOiIxMjM0NSJ9." + "s1" * 30,
    "github_pat_" + "b2" * 20,
    "sk-" + "0123456789abcdef" * 2,
    "AKIA" + "Q7" * 8,
    f"-----BEGIN RSA {PEM}\n" + "MIIE" * 16 + "\n" + "abcd" * 9 + f"\n-----END RSA {PEM}",
]


@pytest.fixture(autouse=True)
def nothing_known(monkeypatch):
    monkeypatch.setattr(redaction, "_known", [])


@pytest.mark.parametrize("secret", SECRETS)
def test_promise_08_secrets_are_caught_by_their_patterns_and_json_stays_json(secret):
    assert redact(f"key={secret} next") == "key=[redacted] next"
    assert json.loads(redact(json.dumps(f'a\n{secret}\n"b"'))) == 'a\n[redacted]\n"b"'


def test_promise_08_a_configured_credential_is_caught_however_it_is_spelled(monkeypatch):
    monkeypatch.setenv("OWN_NAME", 'plain/words"1')
    redaction.remember_environment(["OWN_NAME"])
    basic = base64.b64encode(b'x-access-token:plain/words"1').decode()
    spelled = f'plain/words"1 plain%2Fwords%221 plain/words\\"1 {basic}'
    assert redact(spelled).rstrip("=") == " ".join(["[redacted]"] * 4)


def test_a_password_in_a_url_is_hidden():
    assert redact("https://me:s3cr3t-pa55word@host/x") == "https://me:[redacted]@host/x"


@pytest.mark.parametrize(
    "text",
    [
        "task-management-system-version-2-final-draft",
        "postgres://postgres:postgres@localhost/test",
        "https://user:${DATABASE_PASSWORD}@host",
        f'if line == "-----BEGIN {PEM}":',
        "AKIAIOSFODNN7EXAMPLE",
    ],
)
def test_ordinary_code_is_left_alone(text, monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    redaction.remember_environment()
    assert redact(text) == text
