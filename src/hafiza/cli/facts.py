"""`hafiza facts`."""

import click

from hafiza.cli.options import (
    Values,
    json_option,
    name_option,
    open_memory,
    other_tenants,
    tenant_option,
    with_settings,
)
from hafiza.cli.output import note, say, say_json, say_table, when

facts = click.Group("facts")
_user_option = click.option("--user", required=True, metavar="NAME", help="Whose facts.")


@facts.command("list")
@tenant_option
@_user_option
@click.option("--superseded", is_flag=True, help="Also show facts that a newer one has superseded.")
@click.option(
    "--pick", is_flag=True, help="First pick from sessions that were written without --recall user."
)
@json_option
@with_settings()
def list_(settings: Values, tenant: str, user: str, superseded: bool, pick: bool, json: bool) -> None:
    """List what is known about a user, and where each fact was said."""
    with open_memory(settings) as memory:
        found = memory.facts.list(tenant=tenant, user=user, superseded=superseded, pick=pick)
        if json:
            say_json(found)
        elif found:
            header = ["ID", "AT", "KIND", "SECURITY", "SESSION", "MESSAGE", "SUPERSEDED BY", "TEXT"]
            rows = [
                [
                    one.id,
                    when(one.at),
                    one.kind,
                    one.security,
                    one.session,
                    one.seq,
                    one.superseded_by,
                    one.text,
                ]
                for one in found
            ]
            shown = [place for place in range(len(header)) if any(row[place] is not None for row in rows)]
            say_table([header[place] for place in shown], ([row[place] for place in shown] for row in rows))
        else:
            hint = (
                ""
                if pick or memory.settings.recall == "user"
                else " --pick reads the user's sessions for some."
            )
            note(f"No facts about {user!r} in tenant {tenant!r}.{hint}{other_tenants(memory, tenant)}")


@facts.command()
@click.argument("text")
@tenant_option
@_user_option
@name_option("--security", "The one security scope that may see it.")
@with_settings()
def add(settings: Values, text: str, tenant: str, user: str, security: str | None) -> None:
    """Keep a sentence as a fact about a user, and print its id."""
    with open_memory(settings, create=True) as memory:
        say(memory.facts.add(text, tenant=tenant, user=user, security=security).id)


@facts.command()
@click.argument("id")
@tenant_option
@_user_option
@with_settings()
def forget(settings: Values, id: str, tenant: str, user: str) -> None:
    """Remove a fact for good, and hide it from prompts. The log keeps the message."""
    with open_memory(settings) as memory:
        memory.facts.forget(id, tenant=tenant, user=user)
    say(f"Forgot fact {id}.")
