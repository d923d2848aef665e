"""`up`, `serve` and `panel`."""

import asyncio
from typing import Annotated, Literal

from cyclopts import Parameter

from services.cli import options
from services.cli.printing import print_json, print_line, print_note

Service = Literal[
    "ingest",
    "router",
    "dispatcher",
    "executor",
    "runner",
    "courier",
    "watchdog",
    "projector",
    "panel",
]


async def up(*, without: list[Service] | None = None) -> int | None:
    """
    Parameters
    ----------
    without
        A service to leave out, because it runs elsewhere. May be given more than once.
    """
    from services.admin.roles import installed_roles
    from services.admin.stopping import until_signalled
    from services.runtime import logs

    config = options.configuration()
    logs.configure()

    async def run() -> int:
        from services.admin.up import ChildFailed, running
        from services.runtime.panel_link import own_link

        roles = [role for role in installed_roles() if role not in (without or ())]
        try:
            async with running(config, roles, print_note):
                print_line("superagent is ready. Ctrl-C stops it.", "bold green")
                if "panel" in roles:
                    print_line(f"The panel: {own_link(config.settings)}")
                print_line('Ask with: superagent say "..." --wait')
                await asyncio.Event().wait()
        except ChildFailed:
            pass
        return 1

    return await until_signalled(run())


async def serve(
    role: Literal[Service, "broker"],
    /,
    *,
    metrics: str | None = None,
    supervised: Annotated[bool, Parameter(show=False)] = False,
) -> None:
    """
    Parameters
    ----------
    role
        `broker` runs the embedded broker alone, or creates the log in an outside one and ends.
    metrics
        HOST:PORT for this service's metrics, in place of `metrics.listen`.
    """
    from services.admin.environment import open_with_secrets
    from services.admin.roles import run_role
    from services.admin.serving import serve_alone
    from services.admin.stopping import until_signalled
    from services.runtime import logs

    config = open_with_secrets(options.config_path, "operator" if role == "broker" else role)
    logs.configure()

    async def run_broker() -> None:
        from services.admin.up import broker_for

        async with broker_for(config.settings):
            print_note("The broker is ready.")
            if not config.settings.broker.url:
                await asyncio.Event().wait()

    if role == "broker":
        await until_signalled(run_broker())
    elif supervised:  # Its parent tells its problems and serves its metrics.
        await until_signalled(run_role(role, config))
    else:
        await until_signalled(serve_alone(role, config, print_note, metrics))


async def panel(*, json: options.Json = False) -> None:
    from contextlib import suppress

    import nats.errors

    from contracts.problems import Problem
    from services.runtime import panel_link
    from services.runtime.connection import connected, request

    settings, link = options.configuration().settings, ""
    # The operator asks the panel, wherever it runs. Beside the panel, its token is at hand.
    with suppress(Problem, nats.errors.Error, TimeoutError):
        async with connected(settings) as connection:
            link = (await request(connection, panel_link.LINK_SUBJECT, b"", 3)).decode()
    if not (link or panel_link.known_token(settings)):
        raise Problem("The panel does not answer: start it, or run this where it runs.")
    link = link or panel_link.own_link(settings)
    if json:
        print_json({"link": link})
    else:
        print_line(link)
