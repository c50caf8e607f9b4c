"""Memory for LLM chat applications: sessions, summaries, recall, documents and a governed answer cache."""

from importlib import import_module
from typing import TYPE_CHECKING

from hafiza.errors import (
    AccessDenied,
    HafizaError,
    InvalidInput,
    LimitExceeded,
    MissingExtra,
    ModelError,
    NotFound,
    OverBudget,
    SchemaError,
    SettingsError,
    StoreError,
    Unsupported,
)

if TYPE_CHECKING:
    from hafiza.aio import AsyncMemory, AsyncSession
    from hafiza.cache.results import Hit, Miss
    from hafiza.context.facts.current import Fact
    from hafiza.context.recall.search import Recalled
    from hafiza.memory import Memory
    from hafiza.models.protocols import Completion, Usage
    from hafiza.session import Session
    from hafiza.sessions.budget import Context
    from hafiza.sessions.caller import Caller
    from hafiza.sessions.template import Template
    from hafiza.stores.protocols.cache import Scope
    from hafiza.stores.protocols.documents import Passage
    from hafiza.turn.state import Advisor, Reply, Turn

# Loaded on first use, so that `hafiza --help` pays for none of them.
_HOMES = {
    "Advisor": "turn.state",
    "AsyncMemory": "aio",
    "AsyncSession": "aio",
    "Caller": "sessions.caller",
    "Completion": "models.protocols",
    "Context": "sessions.budget",
    "Fact": "context.facts.current",
    "Hit": "cache.results",
    "Memory": "memory",
    "Miss": "cache.results",
    "Passage": "stores.protocols.documents",
    "Recalled": "context.recall.search",
    "Reply": "turn.state",
    "Scope": "stores.protocols.cache",
    "Session": "session",
    "Template": "sessions.template",
    "Turn": "turn.state",
    "Usage": "models.protocols",
}

__all__ = [
    "AccessDenied",
    "Advisor",
    "AsyncMemory",
    "AsyncSession",
    "Caller",
    "Completion",
    "Context",
    "Fact",
    "HafizaError",
    "Hit",
    "InvalidInput",
    "LimitExceeded",
    "Memory",
    "Miss",
    "MissingExtra",
    "ModelError",
    "NotFound",
    "OverBudget",
    "Passage",
    "Recalled",
    "Reply",
    "SchemaError",
    "Scope",
    "Session",
    "SettingsError",
    "StoreError",
    "Template",
    "Turn",
    "Unsupported",
    "Usage",
]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'hafiza' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"hafiza.{_HOMES[name]}"), name)
        return value
