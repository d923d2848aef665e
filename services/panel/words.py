"""The panel's own words. English is written in place; `words.toml` has the rest."""

import tomllib
from functools import cache
from pathlib import Path

from contracts.envelope import Language

_SPANS = (("{n} d", 86_400), ("{n} h", 3_600), ("{n} min", 60), ("{n} s", 1))


@cache
def tables() -> dict[str, dict[str, dict[str, list[str]]]]:
    return tomllib.loads(Path(__file__).with_name("words.toml").read_text("utf-8"))


def preferred(accept_language: str) -> Language:
    """Browsers list languages in order of preference."""
    tags = (tag.strip()[:2].lower() for tag in accept_language.split(","))
    return "zh" if next((tag for tag in tags if tag in ("en", "zh")), "en") == "zh" else "en"


class Words:
    def __init__(self, language: Language) -> None:
        self.language = language

    def __call__(self, english: str, /, **facts: object) -> str:
        """Also takes a service's sentence, which stays as it is unless the table has it."""
        chinese = tables()["chinese"].get(english) if self.language == "zh" else None
        words = str(chinese or english)
        return words.format_map(facts) if facts else words

    def name(self, group: str, value: str) -> str:
        """For one of the log's fixed values, such as a stage."""
        names = tables()["names"][group].get(value)
        return names[self.language == "zh"] if names else value

    def span(self, seconds: float) -> str:
        unit, size = next(each for each in _SPANS if max(1, seconds) >= each[1])
        return self(unit, n=int(max(1, seconds) // size))


def dollars(amount: float) -> str:
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"
