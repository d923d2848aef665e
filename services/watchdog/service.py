"""The watchdog: a process apart from what it watches."""

from services.runtime.service import Service


async def run(service: Service) -> None:
    await service.read_log()
    await service.ready()
