"""The gateway that relays a model's protocols, and the REST API beside it."""

from hafiza.errors import needs_extra

with needs_extra("server"):
    from hafiza.gateway.app import create_app

__all__ = ["create_app"]
