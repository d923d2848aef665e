"""The operator's commands, as the command line and the panel both give them."""

import secrets

from contracts.oversight import Commanded, Order
from services.runtime.log import Log


async def give_order(log: Log, order: Order, target: str = "", argument: str = "") -> Commanded:
    command = Commanded(
        id=f"cmd-{secrets.token_hex(8)}", order=order, target=target, argument=argument
    )
    await log.append(command)
    return command
