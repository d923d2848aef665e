"""Output for people and for programs. Stored text is printed as text: never as markup, and never
as a terminal's control codes."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

import msgspec

from contracts.problems import Problem

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_WIDTH_OF_A_PIPE = 10_000
_encode = msgspec.json.Encoder(enc_hook=str).encode


@cache
def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _WIDTH_OF_A_PIPE
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def plain(value: object) -> str:
    return "" if value is None else _CONTROL.sub("", str(value))


def print_line(text: str = "", style: str = "") -> None:
    if style and sys.stdout.isatty():
        console().print(plain(text), style=style, soft_wrap=True)
    else:
        print(plain(text), flush=True)


def print_note(text: str) -> None:
    """To stderr, so that it stays out of a pipe."""
    print(plain(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(as_json(value), flush=True)


def as_json(value: object) -> str:
    """JSON leaves some control codes as they are, and a terminal obeys those too."""
    spelled = _encode(value).decode()
    return _CONTROL.sub(lambda code: f"\\u{ord(code[0]):04x}", spelled)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        table.add_column(plain(column), overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    with console().capture() as drawn:
        console().print(table)
    print("\n".join(line.rstrip() for line in drawn.get().split("\n")), end="", flush=True)


def agrees(question: str, without_a_terminal: str) -> bool:
    """Anything but a yes is a no."""
    if not sys.stdin.isatty():
        raise Problem(without_a_terminal)
    print(f"{plain(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


@contextmanager
def progress_bar(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes the amount done: of `total`, or else in bytes.

    It shows only in a terminal.
    """
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import progress

    amounts: list[progress.ProgressColumn] = (
        [progress.FileSizeColumn()]
        if total is None
        else [progress.MofNCompleteColumn(), progress.TimeRemainingColumn()]
    )
    with progress.Progress(
        title, progress.BarColumn(), *amounts, console=console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.update(task, completed=done)


@contextmanager
def byte_counter(title: str) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes each further amount."""
    done = 0
    with progress_bar(title, None) as show:

        def add(amount: int) -> None:
            nonlocal done
            show(done := done + amount)

        yield add
