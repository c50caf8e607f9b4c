from tests.gateway.conftest import gateway, open_gateway, upstream  # noqa: F401
