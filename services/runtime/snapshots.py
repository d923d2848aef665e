"""A service's state on its own disk, so that a start need not read the whole log."""

import secrets
from functools import cache
from pathlib import Path

import msgspec

import contracts
from contracts import ids
from contracts.envelope import Role
from contracts.state import State
from services.runtime.settings import Settings


class Snapshot(msgspec.Struct):
    seq: int
    subject: str
    event: bytes
    """The last event as stored. If the log has another there, it is not the same log."""
    state: State


@cache
def _code_version() -> bytes:
    """Other code may fold the same events into another shape."""
    files = sorted(Path(contracts.__file__).parent.glob("*.py"))
    return ids.digest(*(file.read_text(encoding="utf-8") for file in files)).encode()


def path_of(settings: Settings, role: Role) -> Path:
    return settings.state / "snapshots" / role


def encode(snapshot: Snapshot) -> bytes:
    return _code_version() + msgspec.msgpack.encode(snapshot)


def write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    partial = path.with_suffix(f".{secrets.token_hex(4)}")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path) -> Snapshot | None:
    """None if it is missing, torn or from other code: the log can always rebuild it."""
    version = _code_version()
    try:
        data = path.read_bytes()
        if data.startswith(version):
            return msgspec.msgpack.decode(data[len(version) :], type=Snapshot)
    except (OSError, msgspec.DecodeError):
        pass
    return None
