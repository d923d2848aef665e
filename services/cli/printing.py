"""Output for people and for programs. Stored text is printed as text: never as markup, and never
as a terminal's control codes."""

import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_WIDTH_OF_A_PIPE = 10_000


@cache
def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _WIDTH_OF_A_PIPE
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def plain(value: object) -> str:
    return "" if value is None else _CONTROL.sub("", str(value))


def first_words(text: str, characters: int = 60) -> str:
    line = " ".join(text[: characters * 4].split())
    return line if len(line) <= characters else f"{line[: characters - 1]}…"


def print_line(text: str = "", style: str = "") -> None:
    if style and sys.stdout.isatty():
        console().print(plain(text), style=style, soft_wrap=True)
    else:
        print(plain(text), flush=True)


def print_note(text: str) -> None:
    """To stderr, so that it stays out of a pipe."""
    print(plain(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(msgspec.json.encode(value, enc_hook=str).decode(), flush=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        table.add_column(plain(column), overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    console().print(table)
