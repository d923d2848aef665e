"""The words of a pull request: the worker's own, then what code knows."""

import re

from contracts.effects import Publish
from contracts.excerpts import first_words
from contracts.phrases import Phrase, phrase
from contracts.steps import Change
from services.runtime.redaction import redact

MAX_TITLE_CHARACTERS = 200
MAX_WORDS_CHARACTERS = 45_000
"""Leaves room for the facts below them within any forge's limit."""
MAX_COMMANDS = 20
MAX_COMMAND_CHARACTERS = 300


def title(order: Publish, words: str) -> str:
    return first_words(redact(words), MAX_TITLE_CHARACTERS) or order.ticket


def body(order: Publish, message: str, details: str, passed_commands: str) -> str:
    def say(*phrases: Phrase) -> str:
        return " ".join(each.words(order.language) for each in phrases)

    words = "\n\n".join(filter(None, (message.strip(), details.strip())))
    commands = list(dict.fromkeys(filter(None, redact(passed_commands).splitlines())))
    # The facts come first when they are bad news, where no words of the worker's can hide them.
    checks = say(*([phrase("unfinished")] if order.draft else []), *_checks(order.change))
    paragraphs = [
        checks if order.draft else "",
        _cut(redact(words), MAX_WORDS_CHARACTERS),
        "---",
        "" if order.draft else checks,
        f"{say(phrase('seen_to_pass'))}\n\n{_fenced(commands[-MAX_COMMANDS:])}" if commands else "",
        say(phrase("asked_at", url=order.link)) if order.link else "",
        say(phrase("by_an_agent", ticket=order.ticket)),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _checks(change: Change) -> list[Phrase]:
    commit = change.commit[:7]
    if change.verified == "unchecked":
        return [phrase("unchecked")]
    if change.verified == "passed":
        return [phrase("checks_passed", commit=commit)]
    failed = phrase("checks_failed", commit=commit)
    if change.base_fails is None:
        return [failed]
    return [failed, phrase("base_fails" if change.base_fails else "base_passes")]


def _fenced(commands: list[str]) -> str:
    text = "\n".join(_cut(command, MAX_COMMAND_CHARACTERS) for command in commands)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}sh\n{text}\n{fence}"


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
