"""A text cut to one short line."""


def first_words(text: str, characters: int = 60) -> str:
    line = " ".join(text[: characters * 4].split())
    return line if len(line) <= characters else f"{line[: characters - 1]}…"
