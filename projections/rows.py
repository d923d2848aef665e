"""Which rows each event adds or changes. Pure: texts are named here and filled in by the store."""

from collections.abc import Callable, Iterator
from typing import Any, get_args

import msgspec

from contracts import decisions, dispatches, effects, events, oversight, spending, steps
from contracts.envelope import Event
from contracts.phrases import frame
from contracts.policy import standing
from contracts.state import State
from contracts.tickets import Message, Ticket
from contracts.triggers import Trigger
from projections.batch import Batch, Row
from projections.links import page_of

DOCUMENTS_PER_EVENT = 4
"""The first is a trigger's text, the others a ticket's."""

_MESSAGE_STATES: dict[effects.Outcome, str] = {
    "done": "sent",
    "again": "pending",
    "unknown": "unknown",
    "failed": "failed",
    "cancelled": "cancelled",
}
_TEXT_FIELDS = (
    "text", "context", "reason", "answer", "problem", "evidence", "request", "message", "title",
    "details", "options", "briefing", "task",
)  # fmt: skip


class Projection:
    """Collects a batch. `add` takes each event right after `evolve`, with the state it left."""

    def __init__(self) -> None:
        self.batch = Batch()
        self._touched: dict[str, Ticket] = {}

    def add(self, seq: int, event: Event, state: State) -> None:
        self.batch.new["events"].append(
            {
                "seq": seq,
                "id": event.id,
                "time": event.time,
                "writer": event.writer,
                "kind": event.kind,
                "cause": event.cause,
                "ticket": getattr(event, "ticket", "") or next(iter(state.touched), ""),
                "body": event,
            }
        )
        if isinstance(state.parked.get(event.id), oversight.Unreadable):
            return
        for text in named_texts(event):
            self.batch.new["owners"].append({"id": text, "owner": event.id})
        if handler := _HANDLERS.get(type(event)):
            handler(self.batch, seq, event, state)
        for ticket in state.touched:
            self._touched[ticket] = state.tickets[ticket]

    def finish(self) -> Batch:
        for ticket in self._touched.values():
            self.batch.change(
                "tickets",
                ticket.id,
                stage=ticket.stage,
                why=ticket.why,
                since=ticket.since,
                pull_request=ticket.pull and ticket.pull.url,
                pull_thread=ticket.pull and ticket.pull.thread,
                rounds=ticket.round,
                runner=ticket.runner,
                cost=round(ticket.spent.cost, 9),
                state=msgspec.Raw(events.encode(ticket)),
            )
        return self.batch


_TEXT_FIELDS_OF = {
    kind: tuple(name for name in kind.__struct_fields__ if name in _TEXT_FIELDS)
    for kind in get_args(events.AnyEvent)
}


def named_texts(event: Event) -> Iterator[str]:
    """The texts and blobs that came into the log with this event."""
    names = [getattr(event, field) for field in _TEXT_FIELDS_OF[type(event)]]
    if isinstance(event, Trigger):
        names += [each.blob for each in event.attachments]
    elif isinstance(event, steps.Step):
        names += [*event.spills, *(each.blob for each in getattr(event, "images", ()))]
        if isinstance(event, steps.Reported):
            names += [each.blob for each in event.pictures] + [r.text for r in event.remarks]
            if change := event.change:
                names += [change.bundle, change.passed_commands, change.diff]
    elif isinstance(event, decisions.Decided) and event.opening:
        names += [event.opening.title, event.opening.mandate.scope]
    elif isinstance(event, decisions.PolicyAdopted):
        names.append(event.policy.wording)
    return filter(None, names)


def _is_outsiders(trigger: Trigger, state: State) -> bool:
    if state.policy is None:
        return not trigger.actor.teammate
    return standing(state.policy, trigger) == "outsider"


def _index(batch: Batch, seq: int, place: Row, *texts: str) -> None:
    for slot, text in enumerate(texts):
        if text:
            number = seq * DOCUMENTS_PER_EVENT + slot
            batch.new["documents"].append({"number": number, "text_id": text, **place})


def _place_of_ticket(ticket: Ticket, time: float, *, direct: bool) -> Row:
    return {
        "id": ticket.id,
        "kind": "ticket",
        "time": time,
        "ticket": ticket.id,
        "repo": ticket.repo,
        "audience": "direct" if direct else "forge",
    }


def _triggered(batch: Batch, seq: int, trigger: Trigger, state: State) -> None:
    place = {
        "id": trigger.id,
        "time": trigger.time,
        "thread": trigger.thread,
        "audience": trigger.audience,
        "repo": trigger.repo,
        "outsider": _is_outsiders(trigger, state),
    }
    batch.add_changeable(
        "triggers",
        {
            **place,
            "seq": seq,
            "source": trigger.source,
            "what": trigger.what,
            "actor": trigger.actor.name,
            "addressed": trigger.addressed,
            "link": trigger.link,
            "page": page_of(trigger.link),
            "text_id": trigger.text,
            "disposition": "pending",
        },
    )
    _index(batch, seq, {**place, "kind": "trigger"}, trigger.text)
    if trigger.what == "recall" and trigger.about:
        batch.change("triggers", trigger.about, recalled=True)
        batch.change("documents", trigger.about, recalled=True)


def _decision(seq: int, event: Event, trigger: str, action: str, state: State) -> Row:
    return {
        "seq": seq,
        "id": event.id,
        "time": event.time,
        "trigger": trigger,
        "action": action,
        "policy_version": state.policy and state.policy.version,
    }


def _filtered(batch: Batch, seq: int, event: decisions.Filtered, state: State) -> None:
    shared = _decision(seq, event, "", "filter", state)
    for trigger, reason in event.reasons.items():
        batch.new["decisions"].append({**shared, "trigger": trigger, "rule": reason})
        batch.change("triggers", trigger, disposition="filtered")


def _deferred(batch: Batch, seq: int, event: decisions.Deferred, state: State) -> None:
    row = _decision(seq, event, event.trigger, "defer", state)
    batch.new["decisions"].append({**row, "text_id": event.problem})


def _delivered(batch: Batch, seq: int, event: decisions.Delivered, state: State) -> None:
    told = ", ".join(f"{each.role} for {each.ticket}" for each in event.deliveries)
    row = _decision(seq, event, event.trigger, "deliver", state)
    row |= {"rule": told or "a command on a thread with no ticket", "ticket": _chief(event)}
    batch.new["decisions"].append(row)
    batch.change("triggers", event.trigger, disposition="delivered")
    _deliver(batch, seq, event)


def _decided(batch: Batch, seq: int, event: decisions.Decided, state: State) -> None:
    row = _decision(seq, event, event.trigger, event.action, state)
    row |= {"text_id": event.reason, "call": event.call, "policy_version": event.policy_version}
    batch.new["decisions"].append({**row, "ticket": _chief(event)})
    batch.change("triggers", event.trigger, disposition="assessed")
    _deliver(batch, seq, event)
    if event.opening and event.action == "accept":
        _opened(batch, seq, event, state.tickets[event.opening.ticket])


def _chief(event: decisions.Delivered | decisions.Decided) -> str:
    ranked = sorted(event.deliveries, key=lambda each: each.role == "context")
    return ranked[0].ticket if ranked else ""


def _deliver(batch: Batch, seq: int, event: decisions.Delivered | decisions.Decided) -> None:
    shared = {"seq": seq, "decision": event.id, "time": event.time, "trigger": event.trigger}
    for each in event.deliveries:
        batch.new["deliveries"].append({**shared, "ticket": each.ticket, "role": each.role})


def _opened(batch: Batch, seq: int, event: decisions.Decided, ticket: Ticket) -> None:
    mandate, outsider = ticket.mandate, event.standing == "outsider"
    shared = {
        "decision": event.id,
        "requester": mandate.requester.name,
        "strength": mandate.strength,
    }
    batch.new["mandates"].append(
        {
            **shared,
            "id": mandate.id,
            "time": event.time,
            "ticket": ticket.id,
            "rules": mandate.rules,
            "policy_version": mandate.policy_version,
            "text_id": mandate.scope,
        }
    )
    batch.add_changeable(
        "tickets",
        {
            **shared,
            "seq": seq,
            "id": ticket.id,
            "asked": event.time if event.revived else ticket.origin.time,
            "opened": ticket.opened,
            "repo": ticket.repo,
            "branch": ticket.branch,
            "thread": ticket.origin.thread,
            "outsider": outsider,
            "text_id": ticket.title,
        },
    )
    place = _place_of_ticket(ticket, event.time, direct=ticket.origin.audience == "direct")
    _index(batch, seq, {**place, "outsider": outsider}, "", ticket.title)


def _reported(batch: Batch, seq: int, report: steps.Reported, state: State) -> None:
    if report.is_silent:
        return
    ticket = state.tickets[state.touched[0]]
    # What answers a direct message may quote it.
    inputs = (each.content for each in ticket.inputs)
    heard = [ticket.origin, ticket.last_ask, *(m.trigger for m in inputs if isinstance(m, Message))]
    direct = any(trigger.audience == "direct" for trigger in heard)
    batch.change("tickets", ticket.id, reported_directly=direct)
    place = _place_of_ticket(ticket, report.time, direct=direct)
    _index(batch, seq, place, "", report.title, report.message, report.details)


def _dispatched(batch: Batch, seq: int, event: dispatches.Dispatched, _state: State) -> None:
    for effect in event.effects:
        row: Row = {
            "seq": seq,
            "id": effect.id,
            "time": event.time,
            "dispatch": event.id,
            "kind": effect.kind,
            "ticket": effect.ticket,
            "thread": effect.thread,
            "state": "pending",
            "attempts": 0,
        }
        if isinstance(effect, effects.Post):
            lead, notes = frame(effect.lead, effect.notes, effect.language)
            row |= {"purpose": effect.purpose, "lead": lead, "text_id": effect.text, "notes": notes}
        batch.add_changeable("effects", row)


def _claimed(batch: Batch, _seq: int, event: effects.Claimed, state: State) -> None:
    if event.effect in state.outbox:
        batch.change("effects", event.effect, state="sending", attempts=event.attempt)


def _settled(batch: Batch, _seq: int, event: effects.Settled, state: State) -> None:
    owed = state.outbox.get(event.effect) or state.undelivered.get(event.effect)
    repeated = state.repeated.get(event.effect)
    is_late = repeated and repeated.claim and repeated.claim.attempt > event.attempt
    has_ended = event.outcome == "done" or (event.outcome in effects.FINAL and not is_late)
    # The late word of a twin that was paused changes nothing, here as in `evolve`.
    if owed.outcome is event if owed else has_ended:
        batch.change(
            "effects", event.effect, state=_MESSAGE_STATES[event.outcome], settled=event.time
        )


def _call_begun(batch: Batch, seq: int, call: spending.CallBegun, state: State) -> None:
    ticket = state.tickets.get(call.ticket)
    batch.add_changeable(
        "calls",
        {
            "seq": seq,
            "id": call.id,
            "time": call.time,
            "role": "worker" if call.writer == "executor" else call.writer,
            "ticket": call.ticket,
            "repo": ticket and ticket.repo,
            "model": call.model,
        },
    )


def _call_ended(batch: Batch, _seq: int, event: spending.CallEnded, _state: State) -> None:
    used = ("input_tokens", "cached_tokens", "output_tokens", "cost", "seconds", "error")
    batch.change("calls", event.cause, **{name: getattr(event, name) for name in used})


def _commanded(batch: Batch, _seq: int, command: oversight.Commanded, state: State) -> None:
    if command.order == "mark":
        batch.change("decisions", command.target, mark=command.argument)
    elif command.order == "retry" and (owed := state.outbox.get(command.target)):
        batch.change("effects", owed.effect.id, state="pending")


def _erased(batch: Batch, _seq: int, event: oversight.Erased, _state: State) -> None:
    batch.erased += event.texts


_HANDLERS: dict[type[Event], Callable[[Batch, int, Any, State], None]] = {
    Trigger: _triggered,
    decisions.Filtered: _filtered,
    decisions.Deferred: _deferred,
    decisions.Delivered: _delivered,
    decisions.Decided: _decided,
    steps.Reported: _reported,
    dispatches.Dispatched: _dispatched,
    effects.Claimed: _claimed,
    effects.Settled: _settled,
    spending.CallBegun: _call_begun,
    spending.CallEnded: _call_ended,
    oversight.Commanded: _commanded,
    oversight.Erased: _erased,
}
