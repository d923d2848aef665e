"""Cards for what was said, and for what the router made of it."""

from collections.abc import Iterator

from msgspec.structs import replace

from contracts.cards import END_OF_THE_LOG, Card, Link
from contracts.decisions import Decided, Deferred, Delivered, Filtered
from contracts.spending import CallBegun
from contracts.triggers import Trigger
from projections.batch import Row
from projections.lookup import in_order
from projections.shelf import (
    POST_COLUMNS,
    TRIGGER_COLUMNS,
    Shelf,
    card,
    label,
    message_link,
    moment,
    trigger_link,
)

LINES_A_PAGE = 30
_LINE_CHARACTERS = 300


def trigger(shelf: Shelf, trigger_id: str, offset: int) -> Card | None:
    row = shelf.trigger(trigger_id)
    if row is None or not isinstance(event := shelf.event(trigger_id), Trigger):
        return None
    decisions = _decisions_on(shelf, [trigger_id])
    links = [Link("thread", event.thread), Link("context", event.context, outsider=True)]
    links += [trigger_link("changes", each) for each in shelf.triggers([event.about])]
    links += [Link("attachment", a.blob, label(a.name), row["outsider"]) for a in event.attachments]
    links += [Link("decision", each["id"], each["action"]) for each in decisions]
    links += shelf.ticket_links(each["ticket"] for each in decisions)
    links += shelf.ticket_links(event.references, "names")
    links += [link for each in decisions for link in _judgement(shelf, each["call"])]
    facts = {
        "time": moment(event.time),
        "author": event.actor.name,
        "what": event.what,
        "addressed": event.addressed,
        "repo": event.repo,
        "command": event.command,
        "verdict": event.verdict,
        "link": event.link,
        "recalled": row["recalled"],
        "disposition": row["disposition"],
    }
    if decisions:
        facts |= _outcome(shelf, decisions[-1])
    return card(
        trigger_id, "trigger", facts, row["text"], links, offset=offset, outsider=row["outsider"]
    )


def thread(shelf: Shelf, thread_id: str, offset: int) -> Card | None:
    """Pages go back in time. Each line is a link, so that each says whose words it holds."""
    # One line more than a page tells whether there is another.
    before, most = min(offset or END_OF_THE_LOG, END_OF_THE_LOG), LINES_A_PAGE + 1
    heard = shelf.lookup.latest_triggers(thread_id, TRIGGER_COLUMNS, before=before, most=most)
    readable = shelf.readable(heard)
    if not (readable or shelf.reads_thread(thread_id)):
        return None if heard else _silent_pull(shelf, thread_id)
    since = heard[0]["seq"] if len(heard) == most else 0
    said = shelf.lookup.posts(thread_id, POST_COLUMNS, since=since, before=before)
    lines = in_order(heard + said)
    if not (page := lines[-LINES_A_PAGE:]):
        return _silent_pull(shelf, thread_id)
    first = page[0]["seq"]
    said = [row for row in said if row["seq"] >= first]
    readable = [row for row in readable if row["seq"] >= first]
    routed = [row["id"] for row in readable if row["disposition"] != "filtered"]
    decisions = _decisions_on(shelf, routed, "seq, id, trigger, ticket")
    links = shelf.ticket_links(each["ticket"] for each in decisions + said)
    by_seq = [(r["seq"], trigger_link("trigger", r, _LINE_CHARACTERS)) for r in readable]
    by_seq += [(r["seq"], message_link(r, _LINE_CHARACTERS)) for r in shelf.readable_posts(said)]
    links += [link for _, link in sorted(by_seq, key=lambda line: line[0])]
    facts: dict[str, object] = {"from": moment(page[0]["time"]), "time": moment(page[-1]["time"])}
    if readable:
        facts |= {"repo": readable[0]["repo"], "audience": readable[0]["audience"]}
    older = first if len(lines) > LINES_A_PAGE else 0
    return replace(card(thread_id, "thread", facts, links=links), next_offset=older)


def _silent_pull(shelf: Shelf, thread_id: str) -> Card | None:
    """The thread of a ticket's pull request, in which nobody has written."""
    owners = shelf.lookup.find("tickets", "pull_thread", [thread_id], "id, pull_thread")
    links = shelf.ticket_links(row["id"] for row in owners)
    return card(thread_id, "thread", {}, links=links) if links else None


def decision(shelf: Shelf, decision_id: str, offset: int) -> Card | None:
    event = shelf.event(decision_id)
    if isinstance(event, Filtered):
        return _filtering(shelf, event, offset)
    if not isinstance(event, (Decided, Delivered, Deferred)):
        return None
    rows = [row for row in _decisions_on(shelf, [event.trigger]) if row["id"] == decision_id]
    if not rows or (judged := shelf.trigger(event.trigger)) is None:
        return None
    facts, text = {"time": moment(event.time), **_outcome(shelf, rows[0])}, ""
    links = [trigger_link("trigger", judged), Link("thread", judged["thread"])]
    if not isinstance(event, Deferred):
        facts["standing"] = event.standing
        links += shelf.ticket_links(each.ticket for each in event.deliveries)
    if isinstance(event, Decided):
        opening = event.opening
        text, facts["title"] = shelf.words(event.answer, opening.title if opening else "")
        if opening:
            facts["rules"] = opening.mandate.rules
            links.append(Link("mandate", opening.ticket and opening.mandate.id))
    links += _judgement(shelf, rows[0]["call"])
    return card(decision_id, "decision", facts, text, links, offset=offset)


def _filtering(shelf: Shelf, event: Filtered, offset: int) -> Card | None:
    refused = shelf.triggers(event.reasons)
    if shelf.walls and not refused:
        return None
    end = offset + LINES_A_PAGE
    links = [Link("trigger", row["id"], event.reasons[row["id"]]) for row in refused[offset:end]]
    facts: dict[str, object] = {"time": moment(event.time), "action": "filter"}
    facts["reason"] = event.reasons.get(event.cause)
    whole = card(event.id, "decision", facts, links=links)
    return replace(whole, next_offset=end if end < len(refused) else 0)


def _decisions_on(shelf: Shelf, triggers: list[str], columns: str = "*") -> list[Row]:
    return in_order(shelf.lookup.find("decisions", "trigger", triggers, columns))


def _outcome(shelf: Shelf, row: Row) -> dict[str, object]:
    # The reason for a delivery lists tickets, which may be beyond the walls.
    hidden = shelf.walls and row["action"] == "deliver"
    return {
        "action": row["action"],
        "reason": not hidden and (row["text"] or row["rule"]),
        "decided by": "the model" if row["call"] else "code",
        "policy": row["policy_version"],
        "marked": row["mark"],
    }


def _judgement(shelf: Shelf, call_id: str | None) -> Iterator[Link]:
    """For the operator alone: a request holds a board that was drawn within other walls."""
    if call_id and shelf.walls is None and isinstance(call := shelf.event(call_id), CallBegun):
        yield Link("call", call.id, call.model)
        yield Link("model request", call.request)
