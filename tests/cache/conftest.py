import time
from types import SimpleNamespace

import pytest
import time_machine


@pytest.fixture
def audits(monkeypatch):
    """Takes the chance out of audits: none, but for those of every lookup, until `forced` is set."""
    control = SimpleNamespace(forced=False)
    draw = SimpleNamespace(randbelow=lambda period: 0 if control.forced else period - 1)
    monkeypatch.setattr("hafiza.cache.matching.secrets", draw)
    return control


@pytest.fixture
def clock():
    """`clock(seconds)` lets that much time pass."""
    with time_machine.travel(time.time()) as traveller:
        yield traveller.shift
