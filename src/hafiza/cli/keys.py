"""`hafiza keys`."""

import click

from hafiza.cli.options import Values, json_option, name_option, open_memory, tenant_option, with_settings
from hafiza.cli.output import note, say, say_json, say_table, when
from hafiza.stores.protocols.keys import ROLES, Role

keys = click.Group("keys")
_COLUMNS = ("id", "role", "security", "user", "name")


@keys.command()
@tenant_option
@click.option("--role", type=click.Choice(ROLES), default="chat", help="What the key may do.")
@name_option("--security", "The security scope of its answers, documents and sessions.")
@name_option("--user", "The one user that it acts for.")
@name_option("--name", "A note, shown in the list.")
@with_settings()
def create(
    settings: Values, tenant: str, role: Role, security: str | None, user: str | None, name: str | None
) -> None:
    """Make a key and print it. It cannot be shown again."""
    with open_memory(settings, create=True) as memory:
        say(memory.keys.create(tenant=tenant, role=role, security=security, user=user, name=name))


@keys.command("list")
@tenant_option
@json_option
@with_settings()
def list_(settings: Values, tenant: str, json: bool) -> None:
    """List a tenant's keys, without their secrets."""
    with open_memory(settings) as memory:
        found = memory.keys.list(tenant=tenant)
    rows = [{"created": when(key.created)} | {name: getattr(key, name) for name in _COLUMNS} for key in found]
    if json:
        say_json([{"tenant": tenant, **row} for row in rows])
    elif rows:
        say_table([name.upper() for name in rows[0]], (list(row.values()) for row in rows))
    else:
        note(f"No keys in tenant {tenant!r}.")


@keys.command()
@click.argument("id", metavar="ID_OR_KEY")
@name_option("--tenant", "Refuse unless the key is this tenant's.")
@with_settings()
def revoke(settings: Values, id: str, tenant: str | None) -> None:
    """Revoke a key. Its next request is refused."""
    with open_memory(settings) as memory:
        key = memory.keys.revoke(id, tenant=tenant)
    say(f"Revoked key {key}.")
