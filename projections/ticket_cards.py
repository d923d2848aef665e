"""Cards for a piece of work: the ticket, its mandate and its messages."""

from contracts import ids
from contracts.cards import Card, Link
from contracts.tickets import Ticket
from projections.batch import Row
from projections.lookup import in_order
from projections.shelf import (
    POST_COLUMNS,
    Shelf,
    card,
    label,
    message_link,
    moment,
    trigger_link,
    words_of,
)

_LATEST = 15
_FILES_NAMED = 30


def ticket(shelf: Shelf, ticket_id: str, offset: int) -> Card | None:
    if not (found := shelf.tickets([ticket_id])):
        return None
    work, row = found[0]
    facts = {
        "title": row["text"],
        "stage": work.stage,
        "why": work.why,
        "since": moment(work.since),
        "time": moment(work.opened),
        "repo": work.repo,
        "requester": work.mandate.requester.name,
        "strength": work.mandate.strength,
        "branch": work.delivered and work.branch,
        "commit": work.delivered,
        "pull request": work.pull and work.pull.url,
        "checks": work.publish and work.publish.change.verified,
        "files": work.files[:_FILES_NAMED],
        "rounds": work.round,
        "runner": work.runner,
        "cost": work.spent.cost and f"${work.spent.cost:.4f}",
    }
    text = ""
    if work.report and (shelf.owns(work.id) or not row["reported_directly"]):
        text = "\n\n".join(filter(None, shelf.words(work.report.message, work.report.details)))
    links = _history(shelf, work, row)
    return card(work.id, "ticket", facts, text, links, offset=offset, outsider=row["outsider"])


def _history(shelf: Shelf, work: Ticket, row: Row) -> list[Link]:
    delivered = shelf.lookup.find("deliveries", "ticket", [work.id], "seq, ticket, trigger, role")
    roles = {each["trigger"]: each["role"] for each in in_order(delivered)[-_LATEST:]}
    roles[work.origin.id] = "request"
    heard = shelf.triggers(roles)
    threads = {each["thread"]: None for each in heard}
    threads |= {each: None for each in work.threads if each in threads or shelf.reads_thread(each)}
    links = [trigger_link(roles[each["id"]], each) for each in heard]
    if any(each["id"] == work.origin.id for each in heard):
        links += [Link("decision", row["decision"]), Link("mandate", work.mandate.id)]
    links += [Link("thread", each) for each in threads]
    effects = shelf.lookup.find("effects", "ticket", [work.id], POST_COLUMNS)
    posts = [each for each in effects if each["kind"] == "post" and each["thread"] in threads]
    links += [message_link(each) for each in in_order(posts)[-_LATEST:]]
    links += shelf.ticket_links(work.overlaps, "overlaps")
    if shelf.owns(work.id) and work.steps:
        links.append(Link("first step", ids.step_id(work.id, 1)))
        links.append(Link("last step", ids.step_id(work.id, work.steps)))
        links.append(Link("report", work.report.id if work.report else ""))
    return links


def mandate(shelf: Shelf, mandate_id: str, offset: int) -> Card | None:
    found = shelf.tickets(["T" + mandate_id.removeprefix("M")])
    if not found:
        return None
    work, row = found[0]
    origin = shelf.trigger(work.origin.id)
    # Its scope retells the request.
    if origin is None and not shelf.owns(work.id):
        return None
    facts: dict[str, object] = {
        "time": moment(work.opened),
        "requester": work.mandate.requester.name,
        "strength": work.mandate.strength,
        "rules": work.mandate.rules,
        "policy": work.mandate.policy_version,
    }
    links = [Link("ticket", work.id, label(row["text"]), row["outsider"])]
    if origin:
        links += [trigger_link("request", origin), Link("decision", row["decision"])]
    (scope,) = shelf.words(work.mandate.scope)
    return card(mandate_id, "mandate", facts, scope, links, offset=offset, outsider=row["outsider"])


def message(shelf: Shelf, effect_id: str, offset: int) -> Card | None:
    """Also a reaction, a push or a merge, which are named alike."""
    found = shelf.lookup.find("effects", "id", [effect_id])
    if not (shelf.readable_posts(found) and shelf.reads_thread((row := found[0])["thread"])):
        return None
    facts = {
        "time": moment(row["time"]),
        "purpose": row["purpose"],
        "state": row["state"],
        "attempts": row["attempts"],
        "settled": moment(row["settled"]),
    }
    links = [Link("thread", row["thread"]), *shelf.ticket_links([row["ticket"]])]
    if shelf.owns(row["ticket"]):
        links.append(Link("cause", row["dispatch"]))
    if shelf.walls is None and row["settled"]:
        outcome = shelf.event(ids.outcome_id(effect_id, row["attempts"]))
        (facts["problem"],) = shelf.words(getattr(outcome, "problem", ""))
        links.append(Link("outcome", outcome.id if outcome else ""))
    kind = "message" if row["kind"] == "post" else row["kind"]
    return card(effect_id, kind, facts, words_of(row), links, offset=offset)
