"""Whether a model call fits the budgets."""

from typing import Literal

from contracts.spending import Usage
from contracts.state import State


def over_budget(
    state: State, ticket_id: str, wanted: Usage, now: float
) -> Literal["budget", "day_budget"] | None:
    """Which budget `wanted` would pass. Each extension grants the same amount again."""
    if state.policy is None:
        return "day_budget"
    budgets, day = state.policy.budgets, state.today(now)
    if ticket := state.tickets.get(ticket_id):
        inferred = ticket.mandate.strength == "inferred"
        limit = budgets.inferred_ticket if inferred else budgets.ticket
        if (ticket.spent + wanted).exceeds(limit * (1 + ticket.extensions)):
            return "budget"
        if inferred and (day.inferred + wanted).exceeds(
            budgets.inferred_day * (1 + day.extensions)
        ):
            return "day_budget"
    return (
        "day_budget" if (day.spent + wanted).exceeds(budgets.day * (1 + day.extensions)) else None
    )
