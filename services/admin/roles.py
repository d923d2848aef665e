"""Runs a role by its name."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from contracts.envelope import Role

if TYPE_CHECKING:
    from services.runtime.config import Config
    from services.runtime.service import RoleMain, Service


def installed_roles() -> list[Role]:
    services = Path(__file__).parents[1]
    return [role for role in get_args(Role) if (services / role / "service.py").exists()]


def main_of(role: Role) -> "RoleMain":
    """Imports only that role, so that a process loads nothing it does not use."""
    main: RoleMain = importlib.import_module(f"services.{role}.service").run
    return main


async def run_role(
    role: Role, config: "Config", started: "Callable[[Service], None]" = lambda _: None
) -> None:
    from services.runtime.service import serve

    await serve(role, main_of(role), config, started)
