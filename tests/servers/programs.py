"""Finding the database servers that tests and benchmarks start: on PATH, or in the folder that make fills."""

import os
import shutil
import socket
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import pytest

INSTALLED = Path(__file__).parents[2] / ".servers" / "bin"
# Each process has 500 of its own.
_PORTS = cycle(range(_first := 12_000 + os.getpid() % 40 * 500, _first + 500))


def program(name, remedy="`make servers` installs it with micromamba"):
    """The program's path. Without it a test is skipped, or in CI fails."""
    found = shutil.which(name, path=INSTALLED) or shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if found is None:
        unavailable(f"{name} is not installed; {remedy}")
    return found


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def free_port():
    """Below the range that the system hands out, so that no connection takes it while its server is down."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := next(_PORTS)))
            return port
