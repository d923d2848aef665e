"""Finds, reads and re-reads the configuration file."""

import difflib
import os
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from contracts.problems import Problem
from services.runtime.settings import Settings

FILE_NAME = "superagent.toml"


class Extensions(NamedTuple):
    """What the sources add: their sections' types, and a check that raises `Problem`."""

    sections: Mapping[str, Any]
    check: Callable[[Settings], None]


def find(given: Path | None = None) -> Path:
    return Path(given or os.environ.get("SUPERAGENT_CONFIG") or FILE_NAME).expanduser().absolute()


def parse(text: str, path: Path, extensions: Extensions) -> Settings:
    """`path` names the file in errors, and anchors its relative paths."""
    try:
        settings = _convert(tomllib.loads(text), extensions.sections)
        settings = _anchored(settings, path.parent)
        _check(settings)
        extensions.check(settings)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, Problem) as error:
        raise Problem(f"Correct {path}: {str(error).replace('$.', '').rstrip('.')}.") from error
    return settings


def load(path: Path, extensions: Extensions) -> Settings:
    try:
        return parse(path.read_text(encoding="utf-8-sig"), path, extensions)
    except FileNotFoundError:
        raise Problem(f"There is no {path}: run `superagent init`, or pass --config.") from None
    except UnicodeDecodeError:
        raise Problem(f"{path} is not UTF-8: save it as UTF-8.") from None
    except OSError as error:
        raise Problem(f"{path} cannot be read ({error.strerror}): check the path.") from error


class Config:
    """The settings as they stand. A file that has turned invalid leaves the old ones in force."""

    def __init__(self, path: Path, extensions: Extensions) -> None:
        self.path = path
        self.problem = ""
        self._extensions = extensions
        self._stamp = self._read_stamp()
        self.settings = load(path, extensions)

    def refresh(self) -> bool:
        """Returns whether the file has changed."""
        stamp = self._read_stamp()
        if stamp == self._stamp:
            return False
        self._stamp = stamp
        try:
            fresh = load(self.path, self._extensions)
        except Problem as problem:
            self.problem = str(problem)
        else:
            # Moving the state from under running services would split it in two.
            self.settings, self.problem = replace(fresh, state_dir=self.settings.state_dir), ""
        return True

    def _read_stamp(self) -> tuple[int, int, int] | None:
        try:
            stat = self.path.stat()
        except OSError:
            return None
        return stat.st_mtime_ns, stat.st_size, stat.st_ino


def _convert(table: dict[str, Any], sections: Mapping[str, Any]) -> Settings:
    shape = {name: kind for name, kind in _fields(inspect.type_info(Settings)) if name != "sources"}
    shape |= {name: inspect.type_info(kind) for name, kind in sections.items()}
    _refuse_unknown_keys(table, shape, "")
    own = {key: value for key, value in table.items() if key not in sections}
    sources = {}
    for name in sections.keys() & table.keys():
        # Converted under its own name, so that an error gives the whole path to the value.
        holder = msgspec.defstruct("Holder", [(name, sections[name])])
        sources[name] = getattr(msgspec.convert({name: table[name]}, holder), name)
    return replace(msgspec.convert(own, Settings), sources=sources)


def _fields(kind: inspect.Type) -> Iterator[tuple[str, inspect.Type]]:
    match kind:
        case inspect.StructType():
            yield from ((each.encode_name, each.type) for each in kind.fields)
        case inspect.CollectionType():
            yield from _fields(kind.item_type)
        case inspect.UnionType():
            for member in kind.types:
                yield from _fields(member)


def _refuse_unknown_keys(table: dict[str, Any], shape: dict[str, inspect.Type], at: str) -> None:
    for key, value in table.items():
        if key not in shape:
            nearest = difflib.get_close_matches(key.lower(), shape, n=1, cutoff=0)[0]
            raise Problem(f"`{at}{key}` is not a setting; the nearest is `{at}{nearest}`")
        inner_shape = dict(_fields(shape[key]))
        for inner in value if isinstance(value, list) else [value]:
            if inner_shape and isinstance(inner, dict):
                _refuse_unknown_keys(inner, inner_shape, f"{at}{key}.")


def _anchored(settings: Settings, folder: Path) -> Settings:
    def absolute(path: str) -> str:
        return str(folder / Path(path).expanduser())

    repos = tuple(
        replace(repo, clone_url=absolute(repo.clone_url))
        if repo.clone_url and ":" not in repo.clone_url
        else repo
        for repo in settings.repos
    )
    return replace(settings, state_dir=absolute(settings.state_dir), repos=repos)


def _check(settings: Settings) -> None:
    repos = [repo.name for repo in settings.repos]
    for table, names in (("repos", repos), ("rules", [r.name for r in settings.policy.rules])):
        folded = [name.casefold() for name in names]
        if twice := next((name for name in names if folded.count(name.casefold()) > 1), None):
            raise Problem(f"two {table} are named `{twice}`")
    for rule in settings.policy.rules:
        if unknown := next((name for name in rule.repos if name not in repos), None):
            raise Problem(f"the rule `{rule.name}` names `{unknown}`, which is not in [[repos]]")
