"""The chain of recall: any id or link resolves to a card, with the ids next to it."""

import re
from collections.abc import Callable

from contracts import ids
from contracts.cards import MAX_SEARCH_CHARACTERS, Card
from contracts.walls import Walls
from projections import event_cards, links, thread_cards, ticket_cards
from projections.database import Connection
from projections.shelf import Shelf

_ISSUE = re.compile(r"[\w.-]+/[\w.-]+#[0-9]+")

_BY_PREFIX: dict[str, Callable[[Shelf, str, int], Card | None]] = {
    "tr": thread_cards.trigger,
    "D": thread_cards.decision,
    "T": ticket_cards.ticket,
    "M": ticket_cards.mandate,
    "msg": ticket_cards.message,
    "tx": event_cards.stored,
    "bl": event_cards.stored,
}


def recall(connection: Connection, name: str, walls: Walls | None, offset: int = 0) -> Card | None:
    """None both for what does not exist and for what is beyond the walls.

    A blob's card comes without its content, which is not in the database.
    """
    shelf, name, offset = Shelf(connection, walls), ids.as_written(name), max(0, offset)
    if len(name) > MAX_SEARCH_CHARACTERS:
        return None
    if links.is_link(name):
        name = _linked(shelf, name)
    elif _ISSUE.fullmatch(name):
        name = _thread_ending(shelf, f":{name}")
    if ":" in name:
        return thread_cards.thread(shelf, name, offset)
    make = _BY_PREFIX.get(name.partition("-")[0])
    return (make and make(shelf, name, offset)) or event_cards.event(shelf, name, offset)


def is_alias(name: str) -> bool:
    """Whether only a look-up can tell which card it names."""
    return links.is_link(name) or bool(_ISSUE.fullmatch(name))


def _linked(shelf: Shelf, link: str) -> str:
    for page in links.pages_for(link):
        found = shelf.rows("SELECT id, thread, link FROM store.triggers WHERE page = ?", page)
        if "#" in link and (exact := [row for row in found if row["link"] == link]):
            return str(exact[0]["id"])
        if pulls := shelf.rows("SELECT id FROM store.tickets WHERE lower(pull_request) = ?", page):
            return str(pulls[-1]["id"])
        if found:
            return str(found[0]["thread"])
    return ""


def _thread_ending(shelf: Shelf, ending: str) -> str:
    sql = "SELECT thread FROM store.triggers WHERE ends_with(thread, ?) LIMIT 1"
    return next((row["thread"] for row in shelf.rows(sql, ending)), "")
