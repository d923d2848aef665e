"""Whether anything was written below a folder, as the kernel saw it. In doubt, it was.

Only names are read, so it is safe outside the sandbox.
"""

import os
import threading
from collections.abc import Container
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from inotify_simple import INotify, flags, masks

_MOST_FOLDERS = 2000
_USERS_WATCHES = Path("/proc/sys/fs/inotify/max_user_watches")
_WRITTEN = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.CREATE | flags.DELETE
# One event ends a watch, so that a build cannot flood the queue.
_MASK = _WRITTEN | masks.MOVE | flags.MOVE_SELF | flags.ONESHOT | flags.ONLYDIR | flags.DONT_FOLLOW


class _Kernel:
    """One queue for all tickets, and a quarter of the watches: editors and servers need theirs."""

    def __init__(self) -> None:
        self._silent: set[int] = set()
        self._lock = threading.Lock()

    # Made under the lock: a second queue would give the same numbers to other watches.
    @cached_property
    def _queue(self) -> INotify:
        return INotify()

    @cached_property
    def _most_watches(self) -> int:
        return int(_USERS_WATCHES.read_text()) // 4

    def watch(self, folder: str) -> int:
        with self._lock:
            if len(self._silent) >= self._most_watches:
                raise OSError("No watch is left.")
            watch: int = self._queue.add_watch(folder, _MASK)
            self._silent.add(watch)
            return watch

    def are_silent(self, watches: set[int]) -> bool:
        with self._lock:
            for event in self._queue.read(timeout=0):
                self._silent.discard(event.wd)
                if event.mask & flags.Q_OVERFLOW:
                    self._silent.clear()
            return watches <= self._silent

    def release(self, watches: set[int]) -> None:
        with self._lock:
            self._silent -= watches
            for watch in watches:
                with suppress(OSError):  # It has had its event.
                    self._queue.rm_watch(watch)


_kernel = _Kernel()


class Writes:
    def __init__(self) -> None:
        self._watches: set[int] = set()

    def any(self) -> bool:
        """Since `watch`."""
        return not (self._watches and _kernel.are_silent(self._watches))

    def watch(self, root: Path, skipped: Container[str]) -> bool:
        """Blocks. `skipped` are folders, as `a/b/`. False if there are too many to watch."""
        earlier, self._watches, added = self._watches, set(), set()
        try:
            folders = [""]
            for folder in folders:
                # Watched before it is listed, so that no new folder slips between.
                added.add(_kernel.watch(f"{root}/{folder}".removesuffix("/")))
                with os.scandir(root / folder) as entries:
                    names = (each.name for each in entries if each.is_dir(follow_symlinks=False))
                    folders += [
                        path for name in names if (path := f"{folder}{name}/") not in skipped
                    ]
                if len(folders) > _MOST_FOLDERS:
                    return False
            self._watches = added
        except OSError:
            pass  # A folder has just gone, or the kernel has no room.
        finally:
            _kernel.release((earlier | added) - self._watches)
        return True

    def stop(self) -> None:
        _kernel.release(self._watches)
        self._watches = set()
