"""A memory bound to an API key. The relay, the REST API, MCP and the console reach data only through it."""

from hafiza.access.keyed.memory import KeyedMemory

__all__ = ["KeyedMemory"]
