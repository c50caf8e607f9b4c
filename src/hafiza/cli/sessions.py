"""`hafiza sessions`."""

import click

from hafiza.cli.options import (
    COUNT,
    Values,
    json_option,
    name_option,
    offset_option,
    open_memory,
    other_tenants,
    tenant_option,
    with_settings,
)
from hafiza.cli.output import counted, note, say, say_json, say_table, when
from hafiza.core.messages import transcript_text
from hafiza.memory import Memory
from hafiza.session import Session

sessions = click.Group("sessions")
_owner_option = name_option("--user", "Refuse unless the session is this user's.")


@sessions.command("list")
@tenant_option
@name_option("--user", "Only this user's.")
@click.option("--limit", type=COUNT, metavar="N", help="The most rows to print.")
@offset_option
@json_option
@with_settings()
def list_(
    settings: Values, tenant: str, user: str | None, limit: int | None, offset: int, json: bool
) -> None:
    """List sessions, the last written first."""
    with open_memory(settings) as memory:
        found = memory.sessions.list(tenant=tenant, user=user, limit=limit, offset=offset)
        hint = "" if found else other_tenants(memory, tenant)
    if json:
        say_json(
            [
                {"id": one.id, "tenant": one.tenant, "user": one.user, "messages": one.size, "ttl": one.ttl}
                | {name: when(getattr(one, name)) for name in ("created", "updated", "expires")}
                for one in found
            ]
        )
    elif found:
        say_table(
            ["UPDATED", "MESSAGES", "EXPIRES", "USER", "SESSION"],
            ([when(one.updated), one.size, when(one.expires), one.user, one.id] for one in found),
        )
    else:
        note(f"No sessions in tenant {tenant!r}.{hint}")


@sessions.command()
@click.argument("id", metavar="SESSION")
@tenant_option
@_owner_option
@click.option("--last", type=COUNT, metavar="N", help="Only the last few messages.")
@json_option
@with_settings()
def show(settings: Values, id: str, tenant: str, user: str | None, last: int | None, json: bool) -> None:
    """Print a session's messages, and its summary."""
    with open_memory(settings) as memory:
        session, info = _owned(memory, id, tenant, user), memory.sessions.get(id, tenant=tenant)
        log = session.page(before=info.last_seq + 1, limit=info.size if last is None else last)
        summaries = session.summaries()
    if json:
        say_json([item.message for item in log])
        return
    for seq, at, message in log:
        say(f"#{seq} {message['role']}, {when(at)}\n{transcript_text(message)}\n")
    if summaries:
        say(f"Summary of the messages up to #{summaries[-1].through}\n{summaries[-1].text}")


@sessions.command()
@click.argument("id", metavar="SESSION")
@tenant_option
@_owner_option
@with_settings()
def delete(settings: Values, id: str, tenant: str, user: str | None) -> None:
    """Delete a session, and the cached answers that came from it."""
    with open_memory(settings) as memory:
        size = memory.sessions.get(id, tenant=tenant).size
        _owned(memory, id, tenant, user).delete()
    say(f"Deleted session {id!r} with {counted(size, 'message')}.")


def _owned(memory: Memory, id: str, tenant: str, user: str | None) -> Session:
    """Whoever can open the database may act for the owner."""
    owner = memory.sessions.get(id, tenant=tenant).user
    return memory.session(id, tenant=tenant, user=owner if user is None else user)
