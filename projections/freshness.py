"""Which events a card must wait for.

A commit takes many times as long as a recall, and a worker recalls right after a step of its own.
"""

from contracts import ids, steps
from contracts.decisions import Filtered
from contracts.envelope import Event
from contracts.spending import CallBegun, CallEnded
from contracts.state import State
from contracts.triggers import Trigger
from projections.recall import is_alias
from projections.rows import named_texts


class Freshness:
    """Of the events whose rows are not committed yet."""

    def __init__(self) -> None:
        self._latest = 0
        self._for_any_card = 0
        self._by_card: dict[str, int] = {}

    def add(self, seq: int, event: Event, state: State) -> None:
        self._latest = seq
        if (others := _other_cards_changed(event, state)) is None:
            self._for_any_card = seq
        else:
            names = (event.id, *named_texts(event), *state.touched, *others)
            self._by_card |= dict.fromkeys(names, seq)

    def add_unseen(self, seq: int) -> None:
        self._latest = self._for_any_card = seq

    def committed(self, seq: int) -> None:
        self._by_card = {name: at for name, at in self._by_card.items() if at > seq}

    def needed_for(self, name: str) -> int:
        """Once the rows reach this far, the card is what it would be at the end of the log."""
        name = ids.as_written(name)
        if is_alias(name):
            return self._latest
        return max(self._for_any_card, self._by_card.get(name, 0))


def _other_cards_changed(event: Event, state: State) -> tuple[str, ...] | None:
    """Besides those of the event, its texts and its ticket. None if it may change any."""
    match event:
        case steps.Heard() | steps.Replied() | steps.ToolAnswered():
            return (ids.step_id(event.ticket, ids.number_of(event.id) - 1),)
        case CallBegun() | CallEnded():
            return (event.cause,)
        case Filtered():
            return tuple(event.reasons)
        case Trigger(about="") if event.thread not in state.subscriptions:
            return (event.thread,)
    return None
