"""Whether two requests are alike enough that the model should look at them side by side."""

import re

ALIKE = 0.4
_READ_CHARACTERS = 2_000
# Latin words, and overlapping pairs of Chinese characters.
_TERM = re.compile(r"([a-z0-9_]{3,}|\d+)|(?=([\u3400-\u9fff]{2}))")
_MENTION = re.compile(r"@[\w.-]+", re.ASCII)


def alike(one: str, other: str) -> bool:
    ours, theirs = _terms(one), _terms(other)
    return len(ours & theirs) > ALIKE * len(ours | theirs)


def _terms(text: str) -> set[str]:
    words = _MENTION.sub(" ", text[:_READ_CHARACTERS].lower())
    return {word or pair for word, pair in _TERM.findall(words)}
