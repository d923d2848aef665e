"""Shares a bill among friends. Amounts are whole cents."""


def with_tip(total: int, percent: int) -> int:
    return total + round(total * percent / 100)


def split(total: int, people: int) -> list[int]:
    """What each person pays."""
    if people < 1:
        raise ValueError("somebody has to pay")
    return [total // people] * people
