"""Hafiza's tools for clients of the Model Context Protocol."""

from hafiza.errors import needs_extra

with needs_extra("mcp"):
    from hafiza.mcp.server import mcp_server

__all__ = ["mcp_server"]
