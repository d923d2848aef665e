"""Characters that a person does not see, and a model would read."""

import re

# Joiners stay where they shape an emoji or a script: one at a time, after a visible character.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u180e\u200b\u200e\u200f"
    "\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0d\ufeff\uffa0\ufff9-\ufffb"
    "\U000e0000-\U000e0fff]|(?<![^\x00-\x7f])[\u200c\u200d]|[\u200c\u200d\ufe0e\ufe0f]{3,}"
)


def without_invisibles(text: str) -> str:
    return _INVISIBLE.sub("", text)


def plain_name(name: str) -> str:
    """A name that its bearer chose, on one line."""
    return " ".join(without_invisibles(name).split())
