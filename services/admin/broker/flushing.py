"""Brings the store to disk every second, for NATS 2.9, which does so only every two minutes."""

import os
from contextlib import suppress
from pathlib import Path


class Flusher:
    def __init__(self, store: Path) -> None:
        self._store = str(store)
        self._flushed: dict[str, tuple[int, int]] = {}
        self._newest_block: dict[str, int] = {}

    def flush(self) -> None:
        """Syncs the files and folders that have changed since the last call."""
        flushed = {}
        for folder, _, names in os.walk(self._store):
            for path in (*self._growing(folder, names), folder):
                with suppress(FileNotFoundError):
                    facts = os.stat(path)  # noqa: PTH116 (a Path costs more than the call)
                    flushed[path] = (facts.st_mtime_ns, facts.st_size)
                    if self._flushed.get(path) != flushed[path]:
                        _sync(path)
        self._flushed = flushed

    def _growing(self, folder: str, names: list[str]) -> list[str]:
        """Messages go to the highest-numbered block, so a long history costs no look each."""
        oldest = self._newest_block.get(folder, 0)
        blocks = {name: int(stem) for name in names if (stem := name.split(".")[0]).isdigit()}
        self._newest_block[folder] = newest = max(blocks.values(), default=0)
        oldest = min(oldest, newest)  # A stream that was restored counts from 1 again.
        return [f"{folder}/{name}" for name in names if blocks.get(name, oldest) >= oldest]


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
