"""`hafiza mcp`."""

import click

from hafiza.access.keyed import KeyedMemory
from hafiza.cli.options import Values, name_option, open_memory, tenant_option, with_settings
from hafiza.core.limits import checked_names
from hafiza.stores.protocols.keys import ApiKey


@click.command("mcp")
@click.option("--user", metavar="NAME", required=True, help="Whose memory the tools reach.")
@tenant_option
@name_option("--security", "Also reach the documents, sessions and facts of this security scope.")
@with_settings("embedder")
def mcp(settings: Values, user: str, tenant: str, security: str | None) -> None:
    """Serve one user's memory to an MCP client, over standard input and output."""
    from hafiza.mcp import mcp_server

    checked_names(user=user, tenant=tenant, security=security)
    with open_memory({"recall": "user", **settings}, create=True) as memory:
        # The rights of the user's own key.
        keyed = KeyedMemory(memory, ApiKey("stdio", tenant, "chat", user, security, None, 0))
        mcp_server(lambda request: (keyed, None)).run("stdio")
