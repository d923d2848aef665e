"""Replacing a file in one step."""

import os
import tempfile
from pathlib import Path


def write_whole(file: Path, data: bytes, mode: int) -> None:
    """A reader sees all of the old content or all of the new, also after a power cut."""
    with tempfile.NamedTemporaryFile(dir=file.parent, prefix=".", delete=False) as draft:
        try:
            draft.write(data)
            draft.flush()
            os.fchmod(draft.fileno(), mode)
            os.fsync(draft.fileno())
            Path(draft.name).replace(file)
        finally:
            Path(draft.name).unlink(missing_ok=True)
