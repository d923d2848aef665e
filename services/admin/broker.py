"""The embedded broker: the system's nats-server, on loopback, with a password for each role."""

import asyncio
import json
import os
import secrets
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from contracts.problems import Problem
from services.admin import permissions
from services.runtime import streams
from services.runtime.connection import (
    broker_folder,
    connected,
    password_file,
    runner_user,
    url_file,
)
from services.runtime.settings import Settings


def server_program() -> str:
    program = shutil.which("nats-server", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    if program is None:
        raise Problem("nats-server is missing: install it with `apt-get install nats-server`.")
    return program


def password(settings: Settings, user: str) -> str:
    file = password_file(settings, user)
    if not file.exists():
        _write_private(file, secrets.token_urlsafe(32))
    return file.read_text()


def users(settings: Settings) -> list[dict[str, Any]]:
    granted: dict[str, Any] = {r: permissions.of_role(r) for r in permissions.ROLES_WITH_ONE_USER}
    granted[runner_user(settings.runner.name)] = permissions.of_runner(settings.runner.name)
    return [
        {"user": user, "password": password(settings, user), "permissions": may}
        for user, may in granted.items()
    ]


@asynccontextmanager
async def embedded_broker(settings: Settings) -> AsyncIterator[asyncio.subprocess.Process]:
    folder = broker_folder(settings)
    configuration = {
        "listen": "127.0.0.1:-1",
        "ports_file_dir": str(folder),
        "max_payload": streams.MAX_PAYLOAD_BYTES,
        "jetstream": {"store_dir": str(folder)},
        "authorization": {"users": users(settings)},
        "log_file": str(folder / "server.log"),
    }
    _write_private(folder / "server.conf", json.dumps(configuration, indent=1, ensure_ascii=False))
    server = await asyncio.create_subprocess_exec(server_program(), "-c", folder / "server.conf")
    try:
        ports = folder / f"nats-server_{server.pid}.ports"
        while not (ports.exists() and ports.read_text()):
            if server.returncode is not None:
                raise Problem(f"The broker did not start: see {folder / 'server.log'}.")
            await asyncio.sleep(0.01)
        url_file(settings).write_text(json.loads(ports.read_text())["nats"][0])
        async with connected(settings) as connection:
            await streams.declare(connection)
        yield server
    finally:
        if server.returncode is None:
            server.terminate()
            await server.wait()


def _write_private(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    file.touch(mode=0o600)
    file.write_text(text)
