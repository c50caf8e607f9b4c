"""Where vector indexes are saved, so that a restart need not build them again. It loads no numpy."""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from hafiza.core.json import digest

_FORMAT = 1
_UNUSED_SECONDS = 7 * 86400


class IndexFiles:
    """A folder beside a database. Any file in it can be deleted at any time."""

    def __init__(self, database: Path) -> None:
        self._folder = database.with_name(f"{database.name}-vectors")

    def path(self, tenant: str, space: str, width: int) -> Path:
        return self._folder / f"{digest(tenant)}-{space}-{width}.{_FORMAT}"

    def draft(self, path: Path) -> Callable[[Callable[[IO[bytes]], object]], None]:
        """Start a file, and return the call that writes it and puts it in place.

        Read what may go into it only after this. An erasure that comes later deletes the draft.
        """
        self._folder.mkdir(exist_ok=True)
        for old in self._folder.iterdir():
            with suppress(FileNotFoundError):
                if old.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                    old.unlink()
        descriptor, name = tempfile.mkstemp(".draft", path.name, self._folder)
        os.close(descriptor)

        def finish(write: Callable[[IO[bytes]], object]) -> None:
            try:
                with suppress(FileNotFoundError):
                    with Path(name).open("r+b") as file:
                        write(file)
                        file.flush()
                        os.fsync(file.fileno())
                    Path(name).replace(path)
            finally:
                Path(name).unlink(missing_ok=True)

        return finish

    def erase(self, tenant: str) -> None:
        """Call it once the rows are deleted. Whoever still has an index saves it again, without them."""
        while files := list(self._folder.glob(f"{digest(tenant)}-*")):  # a draft may have just been renamed
            for file in files:
                file.unlink(missing_ok=True)
