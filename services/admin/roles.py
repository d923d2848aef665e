"""Runs a role by its name."""

import importlib
from collections.abc import Callable

from contracts.envelope import Role
from services.runtime.config import Config
from services.runtime.service import Service, serve


async def run_role(
    role: Role, config: Config, started: Callable[[Service], None] = lambda _: None
) -> None:
    """Imports only that role, so that a process loads nothing it does not use."""
    module = importlib.import_module(f"services.{role}.service")
    await serve(role, module.run, config, started)
