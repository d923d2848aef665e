"""What every command shares: `--config` and `--json`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

if TYPE_CHECKING:
    from services.runtime.config import Config

Json = Annotated[bool, Parameter(name="--json", help="Print JSON.")]

config_path: Path | None = None
"""What `--config` gave, before or after the command."""


def configuration() -> "Config":
    from services.admin.environment import open_with_secrets

    return open_with_secrets(config_path)
