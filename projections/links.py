"""Pasted links."""

from collections.abc import Iterator

_LEVELS_BELOW_A_PAGE = 2


def is_link(text: str) -> bool:
    return text.startswith(("http://", "https://")) and len(text.split()) == 1


def page_of(link: str) -> str:
    """What all the comments of one issue share."""
    return link.partition("#")[0].rstrip("/").lower()


def pages_for(link: str) -> Iterator[str]:
    """Nearest first: a browser adds a query, or shows a tab such as `/pull/7/files`."""
    page = page_of(link)
    yield page
    if "?" in page:
        yield (page := page_of(page.partition("?")[0]))
    for _ in range(_LEVELS_BELOW_A_PAGE):
        yield (page := page.rpartition("/")[0])
