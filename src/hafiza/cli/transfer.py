"""`hafiza import` and `hafiza export`."""

import os
import sys
from collections import Counter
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
from hafiza.sessions.caller import Caller
from hafiza.stores.protocols.sessions import MIXED
from hafiza.transfer.databases import is_sqlite
from hafiza.transfer.exporter import Exporter
from hafiza.transfer.formats.conversation import EMPTY, Omission
from hafiza.transfer.importer import Importer, ImportOptions, ImportResult
from hafiza.transfer.sources import Reader, shown
from hafiza.transfer.stage import StagedSource, open_stage
from hafiza.transfer.times import Order, TimeReader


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
        click.option(
            "--prefix", help="What the Redis lists' names start with.  [default: chat: or message_store:]"
        ),
        name_option("--table", "The table of a SQLite source.  [default: the one that holds messages]"),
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
    stage: StagedSource,
    source: str,
    *,
    dates: Order | None,
    timezone: tzinfo,
    table: str | None,
    prefix: str | None,
    skip_bad: bool,
) -> Reader:
    on_bad = (lambda problem: complain(f"skipped {problem}")) if skip_bad else None
    reader = Reader(source, stage, TimeReader(timezone, dates), table=table, prefix=prefix, on_bad=on_bad)
    with progress(f"Reading {shown(source)}", None) as advance:
        reader.read(advance)
    return reader


@click.command("import")
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@name_option("--tenant", "Put everything in this tenant.  [default: the source's, or default]")
@name_option("--user", "The owner of sessions that have none, or of one account's export.")
@click.option("--ttl", type=float, metavar="SECONDS", help="Let the sessions expire.")
@click.option("--skip-documents", is_flag=True, help="Leave out an export's documents.")
@source_options
@with_settings("recall")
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

    A SOURCE is a file of JSON, JSON Lines or CSV, a zipped export, a SQLite file, a Redis URL, or standard
    input (the default). What ChatGPT, Claude, ShareGPT, LibreChat, LangChain, the Agents SDK, LiteLLM and
    Langfuse write is recognised. Each source is read and checked to its end before any of it is written.
    With --recall user, facts are then picked from the messages, and they are indexed.
    """
    if not sources and sys.stdin.isatty():
        raise click.UsageError("name a source, or pipe one in")
    checked_names(tenant=tenant, user=user)
    options = ImportOptions(
        tenant, user, None if ttl is None else checked_seconds("ttl", ttl), skip_documents
    )
    for number, source in enumerate(sources or ["-"], 1):
        result = ImportResult()
        try:
            with open_stage() as stage:
                reader = read_source(stage, source, **reading)
                with open_memory(settings, create=True) as memory:
                    with progress("Importing", stage.size + stage.document_count) as advance:
                        Importer(memory, stage, options, result).run(advance)
                    _say_result(result, reader, shown(source))
                    if memory.settings.recall == "user" and result.users:
                        _catch_up(memory, result)
        except HafizaError as error:
            later = " The sources after it were not read." if number < len(sources) else ""
            raise type(error)(f"{error}. {_so_far(result)}{later}") from None
        except KeyboardInterrupt:
            note(_so_far(result))
            raise


def _catch_up(memory: Memory, result: ImportResult) -> None:
    note("Picking facts and indexing. It is safe to stop: your application does the rest when it needs it.")
    with progress("Indexing", len(result.users)) as advance:
        for tenant, user, security in result.users:
            scope = None if security == MIXED else security
            memory.catch_up(Caller(tenant=tenant, user=user, security=scope, recall="user"))
            memory.drain()
            advance(1)


def _imported(result: ImportResult) -> str:
    counts = result.imported
    parts = [f"{counted(counts['message'], 'message')} in {counted(counts['session'], 'session')}"]
    others = ("summary", "fact", "forgotten fact", "document")
    return ", ".join(parts + [counted(counts[noun], noun) for noun in others if counts[noun]])


def _so_far(result: ImportResult) -> str:
    if not result.imported.total():
        return "Nothing was imported from this source."
    return f"Imported so far: {_imported(result)}. The same command will add the rest."


def _say_result(result: ImportResult, reader: Reader, source: str) -> None:
    say(f"Imported {_imported(result)} from {source}.")
    for line in left_out_lines(reader, result.left_out):
        say(line)
    if unused := reader.parser.unused:
        say(f"Left out the fields {', '.join(sorted(unused)[:20])}: not part of a message.")
    if result.account:
        say(f"The sessions belong to the user {result.account}, the account that made the export.")
    if names := result.kept_scopes:
        say(f"Kept the narrower scope of {counted(len(names), 'document')} here: {', '.join(names[:20])}.")


def left_out_lines(reader: Reader, others: Counter[Omission] | None = None) -> Iterator[str]:
    parser = reader.parser
    unreadable = Counter({Omission("row", "unreadable"): reader.skipped})
    for kind, count in (parser.left_out + unreadable + (others or Counter())).items():
        more = "; …" if count > len(parser.empty_at) else ""
        places = f" ({'; '.join(parser.empty_at)}{more})" if kind == EMPTY else ""
        yield f"Left out {counted(count, kind.noun)}: {kind.why}{places}."


@click.command()
@name_option("--tenant", "Only this tenant.  [default: all]")
@name_option("--user", "Only this user's sessions, and no documents.")
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="In place of stdout.")
@with_settings()
def export(settings: Values, tenant: str | None, user: str | None, output: Path | None) -> None:
    """Write sessions, summaries, facts and documents as JSON Lines that `hafiza import` reads.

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
        kinds = ["session", "message", "summary", "document"]
        kinds += [kind for kind in ("fact", "forgotten fact") if exporter.written[kind]]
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
    if memory.has_cache and not user and any(memory.cache.approved(tenant=name, limit=1) for name in tenants):
        note("Not exported: approved answers. Approve them again with `hafiza cache approve`.")
