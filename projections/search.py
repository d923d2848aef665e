"""Finds tickets and messages by their words, ranked by BM25, or by an id or link."""

from contracts.cards import Card, Hit
from contracts.excerpts import first_words
from contracts.walls import Walls
from projections import database, terms
from projections.database import Connection, among
from projections.recall import recall
from projections.shelf import moment

MOST_HITS = 100
_MOST_TERMS = 24
_EXCERPT_CHARACTERS = 200
_CHARACTERS_BEFORE_MATCH = 40

# A text with more of the terms beats one that repeats a few; a ticket beats talk about it.
_RANKING = """
WITH matched AS MATERIALIZED (
    SELECT term, document, weight FROM store.postings WHERE term IN ({terms})
), rarity AS (
    SELECT term, ln(1 + (SELECT count(*) FROM store.documents) / count(*)) AS rarity
    FROM matched GROUP BY term
), scored AS (
    SELECT document, sum((rarity * 100)::INTEGER * (weight::INTEGER + 100)) AS score
    FROM matched JOIN rarity USING (term) GROUP BY document
)
SELECT number FROM scored JOIN store.documents ON number = document
WHERE {within}
ORDER BY score * if(kind = 'ticket', 5, 4) DESC, number DESC
LIMIT ?
"""


def search(connection: Connection, query: str, walls: Walls | None, limit: int) -> list[Hit]:
    query, limit = query.strip()[:1_000], max(1, min(limit, MOST_HITS))
    if card := recall(connection, query, walls):
        return [_named(card)]
    if not (wanted := terms.of_query(query)[:_MOST_TERMS]):
        return []
    within, parameters = _within(walls)
    sql = _RANKING.format(
        terms=", ".join(["(hash(?) >> 32)::UINTEGER"] * len(wanted)), within=within
    )
    # Several documents may be of one ticket.
    ranked = connection.execute(sql, [*wanted, *parameters, 4 * limit]).fetchall()
    if not ranked:
        return []
    numbers = ", ".join(str(number) for (number,) in ranked)
    found = database.select(connection, f"FROM store.documents WHERE number IN ({numbers})")
    documents = {row["number"]: row for row in found}
    texts = database.texts(connection, (row["text_id"] for row in found))
    hits: dict[str, Hit] = {}
    for (number,) in ranked:
        row = documents[number]
        if row["id"] in hits or len(hits) == limit:
            continue
        text = texts[row["text_id"]]
        # The index holds short hashes of terms, and two terms may share one.
        if (start := terms.first_match(text, wanted)) is not None:
            hits[row["id"]] = Hit(
                id=row["id"],
                kind=row["kind"],
                time=moment(row["time"]),
                excerpt=_excerpt(text, start),
                thread=row["thread"] or "",
                ticket=row["ticket"] or "",
                outsider=bool(row["outsider"]),
            )
    return list(hits.values())


def _within(walls: Walls | None) -> tuple[str, list[object]]:
    """`Walls.reads_thread` and `reads_ticket`, as SQL: a filter after ranking would lose hits."""
    if walls is None:
        return "true", []
    own = {"thread": walls.threads, "ticket": walls.tickets}
    shared = {"repo": walls.repos, "audience": walls.audiences}
    parts = [among(column, values) for column, values in (own | shared).items()]
    condition = "recalled IS NULL AND ({} OR {} OR ({} AND {}))".format(*(sql for sql, _ in parts))
    return condition, [value for _, values in parts for value in values]


def _excerpt(text: str, match: int) -> str:
    start = max(0, match - _CHARACTERS_BEFORE_MATCH) if len(text) > _EXCERPT_CHARACTERS else 0
    return ("…" if start else "") + first_words(text[start:], _EXCERPT_CHARACTERS)


def _named(card: Card) -> Hit:
    def linked(relation: str) -> str:
        ids = (link.id for link in card.links if link.relation == relation)
        return card.id if card.kind == relation else next(ids, "")

    return Hit(
        id=card.id,
        kind=card.kind,
        time=card.facts.get("time", ""),
        excerpt=first_words(card.text, _EXCERPT_CHARACTERS),
        thread=linked("thread"),
        ticket=linked("ticket"),
        outsider=card.outsider,
    )
