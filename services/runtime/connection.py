"""Reaching the broker as one role."""

import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import nats
import nats.errors
from nats.aio.client import Client

from contracts.envelope import Role
from contracts.problems import Problem
from services.runtime.redaction import remember
from services.runtime.settings import Settings

PASSWORD_ENV = "SUPERAGENT_BROKER_PASSWORD"
NOT_RUNNING = "superagent is not running: start it with `superagent up`."


class BrokerDown(Problem):
    pass


class Login(NamedTuple):
    servers: list[str]
    user: str
    password: str
    tls: ssl.SSLContext | None

    @property
    def options(self) -> dict[str, Any]:
        return {"servers": self.servers, "inbox_prefix": inbox_prefix(self.user), "name": self.user}


def broker_folder(settings: Settings) -> Path:
    return settings.state / "broker"


def url_file(settings: Settings) -> Path:
    return broker_folder(settings) / "url"


def password_file(settings: Settings, user: str) -> Path:
    return broker_folder(settings) / "credentials" / user


def runner_user(name: str) -> str:
    return f"runner-{name}"


def inbox_prefix(user: str) -> str:
    return f"_INBOX_{user}"


def login(settings: Settings, role: Role) -> Login:
    user = runner_user(settings.runner.name) if role == "runner" else role
    try:
        url = settings.broker.url or url_file(settings).read_text()
    except FileNotFoundError:
        raise BrokerDown(NOT_RUNNING) from None
    try:
        password = os.environ.get(PASSWORD_ENV) or password_file(settings, user).read_text().strip()
    except OSError:
        raise Problem(f"There is no broker password for {user}: set {PASSWORD_ENV}.") from None
    remember(password)
    servers = [server.strip() for server in url.split(",")]
    tls = None
    if urlsplit(servers[0]).scheme == "tls":
        tls = ssl.create_default_context(cafile=settings.broker.ca_file or None)
    return Login(servers, user, password, tls)


@asynccontextmanager
async def connected(settings: Settings, role: Role = "operator") -> AsyncIterator[Client]:
    """A short-lived connection, as for a command: it fails at once, with a `Problem`."""
    credentials = login(settings, role)
    errors: list[Exception] = []

    async def note(error: Exception) -> None:
        errors.append(error)

    try:
        connection = await nats.connect(
            **credentials.options,
            user=credentials.user,
            password=credentials.password,
            tls=credentials.tls,
            error_cb=note,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
        )
    except (nats.errors.Error, OSError) as error:
        raise _explained(errors[-1] if errors else error, settings, credentials.user) from error
    try:
        yield connection
    finally:
        await connection.close()


def _explained(error: Exception, settings: Settings, user: str) -> Problem:
    if "authorization" in str(error).lower():
        return Problem(f"The broker refuses the password of {user}: check {PASSWORD_ENV}.")
    if isinstance(error, ssl.SSLError):
        return Problem(f"The broker's certificate is not trusted ({error}): check `ca_file`.")
    if settings.broker.url:
        return BrokerDown(
            f"No broker answers at {settings.broker.url}: start it, or correct `url`."
        )
    return BrokerDown(NOT_RUNNING)
