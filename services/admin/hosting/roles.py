"""Runs a role by its name."""

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from contracts.envelope import Role

if TYPE_CHECKING:
    from services.runtime.config import Config
    from services.runtime.service import RoleMain, Service


def main_of(role: Role) -> "RoleMain":
    """Imports only that role, so that a process loads nothing it does not use."""
    main: RoleMain = importlib.import_module(f"services.{role}.service").run
    return main


async def run_role(
    role: Role, config: "Config", started: "Callable[[Service], None]" = lambda _: None
) -> None:
    from services.runtime.service import serve

    await serve(role, main_of(role), config, started)
