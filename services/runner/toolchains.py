"""Which parts of the machine, beyond the system's own, a sandbox needs in order to build things."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

# Programs only. Their neighbours, such as ~/.cargo/credentials.toml and ~/.npmrc, hold secrets.
_UNDER_HOME = (
    *(".pyenv", ".rbenv", ".nvm", ".volta", ".asdf", ".rustup", ".sdkman/candidates"),
    *(".cargo/bin", ".bun/bin", ".deno/bin", ".local/share/mise", ".local/share/fnm"),
    *(".local/share/uv/python", ".local/share/uv/tools", ".local/share/pipx", ".local/pipx"),
    ".cache/ms-playwright",
)
# A sandbox has a home of its own, so these tools must be told where they are installed.
_LOCATORS = {
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "NVM_DIR": ".nvm",
    "VOLTA_HOME": ".volta",
    "ASDF_DATA_DIR": ".asdf",
    "RUSTUP_HOME": ".rustup",
    "MISE_DATA_DIR": ".local/share/mise",
    "PLAYWRIGHT_BROWSERS_PATH": ".cache/ms-playwright",
}
# Where a company inspects TLS, nothing can be installed without its certificates.
_CERTIFICATES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"),
)
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
_PREFIX_MARKS = ("pyvenv.cfg", "conda-meta", "VERSION", "release", "include")
_OF_A_PREFIX = ("share", "conf", "pkg", "src", "go.env", "VERSION", "release")


def folders(home: Path, environment: Mapping[str, str]) -> list[Path]:
    """Known toolchains, and each `bin` on the PATH with the libraries beside it."""
    found = [home / name for name in _UNDER_HOME]
    found += map(Path, variables(home, environment).values())
    for entry in map(Path, environment.get("PATH", "").split(":")):
        if entry.is_absolute() and entry.name in ("bin", "sbin", "shims"):
            found += _installation(entry, home)
    return [path for path in found if _is_there(path)]


def variables(home: Path, environment: Mapping[str, str]) -> dict[str, str]:
    places = {name: environment.get(name, str(home / usual)) for name, usual in _LOCATORS.items()}
    places |= {name: environment.get(name, "") for name in (*_CERTIFICATES, "JAVA_HOME")}
    return {
        name: place
        for name, place in places.items()
        if Path(place).is_absolute() and _is_there(Path(place))
    }


def _installation(programs: Path, home: Path) -> Iterator[Path]:
    yield programs
    prefix = programs.parent
    if prefix in (home, Path("/")):
        return
    yield from (prefix / name for name in _BESIDE_BIN)
    # ~/.local/share is where applications keep their data.
    if prefix != home / ".local" and any(_is_there(prefix / mark) for mark in _PREFIX_MARKS):
        yield from (prefix / name for name in _OF_A_PREFIX)


def _is_there(path: Path) -> bool:
    """Not if it is another user's, as on a PATH that `su` passed on. `Path.exists` would raise."""
    return os.access(path, os.F_OK)
