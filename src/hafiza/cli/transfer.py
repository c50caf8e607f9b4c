"""`hafiza import` and `hafiza export`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, tzinfo
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import click

from hafiza.cli.options import Command, Values, name_option, open_memory, other_tenants, with_settings
from hafiza.cli.output import complain, counted, note, progress, say
from hafiza.core.limits import checked_names, checked_seconds
from hafiza.errors import HafizaError, InvalidInput, NotFound
from hafiza.memory import Memory
from hafiza.transfer.exporter import Exporter
from hafiza.transfer.importer import Importer, Outcome, Placement
from hafiza.transfer.sources import Reader, is_sqlite, shown
from hafiza.transfer.stage import Stage, open_stage
from hafiza.transfer.times import Clock, Order


def _zone(context: click.Context, option: click.Parameter, name: str) -> tzinfo:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise click.BadParameter(f"{name!r} is not a name such as Asia/Tehran") from None


def source_options(command: Command) -> Command:
    """The arguments of `read_source`, after the source."""
    for option in (
        click.option("--skip-bad", is_flag=True, help="Name the rows that cannot be read, and go on."),
        click.option("--prefix", default="chat:", help="What the names of the Redis lists start with."),
        name_option("--table", "The table of a SQLite source.", "messages"),
        click.option(
            "--timezone", default="UTC", metavar="ZONE", callback=_zone, help="For times without one."
        ),
        click.option(
            "--dates", type=click.Choice(["dmy", "mdy"]), help="The order of a date such as 01/02/2024."
        ),
    ):
        option(command)
    return command


def read_source(
    stage: Stage,
    source: str,
    *,
    dates: Order | None,
    timezone: tzinfo,
    table: str,
    prefix: str,
    skip_bad: bool,
) -> Reader:
    on_bad = (lambda problem: complain(f"skipped {problem}")) if skip_bad else None
    reader = Reader(stage, Clock(timezone, dates), table=table, prefix=prefix, on_bad=on_bad)
    with progress(f"Reading {shown(source)}", None) as advance:
        reader.read(source, advance)
    return reader


@click.command("import")
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@name_option("--tenant", "Put everything in this tenant.  [default: the source's, or default]")
@name_option("--user", "The owner of sessions that have none.")
@click.option("--ttl", type=float, metavar="SECONDS", help="Let the sessions expire.")
@click.option("--skip-documents", is_flag=True, help="Leave out an export's documents.")
@source_options
@with_settings()
def import_(
    settings: Values,
    sources: tuple[str, ...],
    tenant: str | None,
    user: str | None,
    ttl: float | None,
    skip_documents: bool,
    **reading: Any,
) -> None:
    """Bring in conversations. What is there already is not added again.

    A SOURCE is a file of JSON, JSON Lines or CSV, a SQLite file, a Redis URL, or standard input (the
    default). Each is read and checked to its end before any of it is written.
    """
    if not sources and sys.stdin.isatty():
        raise click.UsageError("name a source, or pipe one in")
    checked_names(tenant=tenant, user=user)
    placement = Placement(tenant, user, None if ttl is None else checked_seconds("ttl", ttl), skip_documents)
    for number, source in enumerate(sources or ["-"], 1):
        outcome = Outcome()
        try:
            with open_stage() as stage:
                reader = read_source(stage, source, **reading)
                with (
                    open_memory(settings, create=True) as memory,
                    progress("Importing", stage.size + stage.document_count) as advance,
                ):
                    Importer(memory, stage, placement, outcome).run(advance)
        except HafizaError as error:
            later = " The sources after it were not read." if number < len(sources) else ""
            raise type(error)(f"{error}. {_so_far(outcome)}{later}") from None
        except KeyboardInterrupt:
            note(_so_far(outcome))
            raise
        say(f"Imported {_imported(outcome)} from {shown(source)}.")
        _say_left_out(outcome, reader)


def _imported(outcome: Outcome) -> str:
    parts = [f"{counted(outcome.messages, 'message')} in {counted(outcome.sessions, 'session')}"]
    others = {"summary": outcome.summaries, "document": outcome.documents}
    return ", ".join(parts + [counted(count, noun) for noun, count in others.items() if count])


def _so_far(outcome: Outcome) -> str:
    if not (outcome.messages or outcome.summaries or outcome.documents):
        return "Nothing was imported from this source."
    return f"Imported so far: {_imported(outcome)}. The same command will add the rest."


def _say_left_out(outcome: Outcome, reader: Reader) -> None:
    for count, noun, why in (
        (outcome.known_messages, "message", "already there"),
        (outcome.known_documents, "document", "already there"),
        (reader.skipped, "row", "unreadable"),
        (outcome.expired_sessions, "session", "expired"),
        (outcome.unfit_summaries, "summary", "the session here has other messages"),
        (outcome.unfit_documents, "document", "--skip-documents"),
    ):
        if count:
            say(f"Left out {counted(count, noun)}: {why}.")
    if reader.unused:
        say(f"Left out the fields {', '.join(sorted(reader.unused)[:20])}: not part of a message.")


@click.command()
@name_option("--tenant", "Only this tenant.  [default: all]")
@name_option("--user", "Only this user's sessions, and no documents.")
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="In place of stdout.")
@with_settings()
def export(settings: Values, tenant: str | None, user: str | None, output: Path | None) -> None:
    """Write sessions, summaries and documents as JSON Lines that `hafiza import` reads.

    Cached answers and API keys stay behind, and a note says so when there are any.
    """
    with open_memory(settings) as memory:
        known = memory.tenants()
        if tenant is not None and tenant not in known:
            raise NotFound(f"tenant {tenant!r} has nothing stored.{other_tenants(memory, tenant)}")
        tenants, exporter = known if tenant is None else [tenant], Exporter(memory)
        with replacing(output) if output else nullcontext(sys.stdout.buffer) as file:
            for name in tenants:
                file.writelines(exporter.lines(name, user))
        kinds = ("session", "message", "summary", "document")
        note(f"Exported {', '.join(counted(exporter.written[kind], kind) for kind in kinds)}.")
        _note_left_behind(memory, tenants, user)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file, for its owner only, that takes the place of `path` once it is whole."""
    if not path.parent.is_dir():
        raise NotFound(f"there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise InvalidInput(f"{path} is not a regular file")
    if path.exists() and is_sqlite(path):
        raise InvalidInput(f"{path} is a database, and will not be written over")
    with TemporaryDirectory(prefix=".hafiza-", dir=path.resolve().parent) as folder:
        draft = Path(folder, "draft")
        draft.touch(0o600)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path.resolve())


def _note_left_behind(memory: Memory, tenants: list[str], user: str | None) -> None:
    if keys := sum(user in (None, key.user) for name in tenants for key in memory.keys.list(tenant=name)):
        note(f"Not exported: {counted(keys, 'API key')}. Make new ones with `hafiza keys create`.")
    if memory.has_cache and any(memory.cache.entries(tenant=name, user=user, limit=1) for name in tenants):
        note("Not exported: cached answers and what was learned about them. The cache fills again with use.")
