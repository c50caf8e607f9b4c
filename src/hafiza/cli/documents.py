"""`hafiza docs`."""

import os
from dataclasses import asdict
from pathlib import Path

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
from hafiza.cli.output import complain, counted, note, progress, say, say_json, say_table, when
from hafiza.core.limits import checked_names
from hafiza.errors import InvalidInput, NotFound
from hafiza.memory import Memory

docs = click.Group("docs")


@docs.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path))
@tenant_option
@name_option("--security", "Only callers with this security scope see them.")
@name_option("--domain", "Only callers in this domain see them.")
@click.option("--widen", is_flag=True, help="Drop a replaced document's scope and domain, unless given.")
@name_option("--name", "The name of a single file's document.")
@with_settings()
def add(
    settings: Values,
    paths: tuple[Path, ...],
    tenant: str,
    security: str | None,
    domain: str | None,
    widen: bool,
    name: str | None,
) -> None:
    """Add or replace files, and folders of them. Unchanged ones are skipped.

    It reads Word, Excel, PowerPoint, OpenDocument, PDF, CSV, HTML, Markdown and text, and names each file or
    part of one that it leaves out.

    A document is named by its path from the current folder or, outside that, from the folder that holds
    PATH. One that is replaced keeps its security scope and domain unless you give others, or --widen.
    """
    checked_names(tenant=tenant, security=security, domain=domain, name=name)
    files, left_out = _named_files(paths)
    if name is not None:
        if len(files) != 1:
            raise click.UsageError("--name goes with a single file")
        files = dict.fromkeys([name], *files.values())
    added = failed = warned = 0
    with open_memory(settings, create=True) as memory, progress("Adding", len(files)) as advance:
        for document, file in files.items():
            try:
                result = memory.documents.add_file(
                    file,
                    name=document,
                    tenant=tenant,
                    security=security,
                    domain=domain,
                    widen=widen,
                )
            except InvalidInput as error:
                complain(str(error) if str(file) in str(error) else f"{file}: {error}")
                failed += 1
            else:
                added += result.changed
                warned += bool(result.warnings)
                for warning in result.warnings:
                    complain(f"warning: {warning}")
            advance(1)
    rest = {
        "unchanged": len(files) - added - failed,
        "with warnings": warned,
        "left out": left_out,
        "failed": failed,
    }
    say(f"Added {counted(added, 'document')}{''.join(f', {n:,} {how}' for how, n in rest.items() if n)}.")
    if failed:
        raise click.exceptions.Exit(1)


def _named_files(paths: tuple[Path, ...]) -> tuple[dict[str, Path], int]:
    """The files by document name, and how many others were left out."""
    from hafiza.documents.files import SUFFIXES, find_files

    files: dict[str, Path] = {}
    left_out = 0
    for path in paths:
        if not path.exists():
            raise NotFound(f"there is no file or folder {path}")
        whole = Path(os.path.abspath(path))  # noqa: PTH100  # a link keeps its own name
        start = Path.cwd() if whole.is_relative_to(Path.cwd()) else whole.parent
        found = []
        for file, reason in find_files(path):
            if reason:
                complain(f"left out {file}: {reason}")
                left_out += 1
            else:
                found.append(file)
        if not found:
            raise NotFound(f"{path} holds no files that end in {', '.join(sorted(SUFFIXES))}")
        for file in found:
            name = Path(os.path.relpath(file, start)).as_posix()
            if not files.setdefault(name, file).samefile(file):
                raise InvalidInput(
                    f"{files[name]} and {file} would both be named {name!r}: add one with --name"
                )
    return files, left_out


@docs.command("list")
@tenant_option
@click.option("--limit", type=COUNT, metavar="N", help="The most rows to print.")
@offset_option
@json_option
@with_settings()
def list_(settings: Values, tenant: str, limit: int | None, offset: int, json: bool) -> None:
    """List documents by name."""
    with open_memory(settings) as memory:
        found = memory.documents.list(tenant=tenant, limit=limit, offset=offset)
        hint = "" if found else other_tenants(memory, tenant)
    if json:
        say_json(
            [asdict(one) | {"created": when(one.created), "updated": when(one.updated)} for one in found]
        )
    elif found:
        say_table(
            ["UPDATED", "PASSAGES", "SECURITY", "DOMAIN", "DOCUMENT"],
            ([when(one.updated), one.passages, one.security, one.domain, one.name] for one in found),
        )
    else:
        note(f"No documents in tenant {tenant!r}.{hint}")


@docs.command()
@click.argument("question")
@tenant_option
@name_option("--security", "Search as a caller with this security scope.")
@name_option("--domain", "Search as a caller in this domain.")
@click.option("-k", "--limit", type=click.IntRange(min=1), default=5, metavar="N", help="The most passages.")
@json_option
@with_settings()
def search(
    settings: Values,
    question: str,
    tenant: str,
    security: str | None,
    domain: str | None,
    limit: int,
    json: bool,
) -> None:
    """Print the passages that best answer a question."""
    with open_memory(settings) as memory:
        found = memory.documents.search(question, tenant=tenant, security=security, domain=domain, k=limit)
        if not found:
            note(f"No documents that this scope can see in tenant {tenant!r}.{other_tenants(memory, tenant)}")
    if json:
        say_json(
            [{name: getattr(one, name) for name in ("document", "heading", "text", "score")} for one in found]
        )
        return
    for one in found:
        say(f"{one.score:.2f}  {' > '.join(filter(None, (one.document, one.heading)))}\n{one.text}\n")


@docs.command()
@click.argument("name")
@tenant_option
@with_settings()
def show(settings: Values, name: str, tenant: str) -> None:
    """Print a document's text, as it was read."""
    with open_memory(settings) as memory:
        say(_text(memory, name, tenant))


@docs.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@tenant_option
@with_settings()
def delete(settings: Values, names: tuple[str, ...], tenant: str) -> None:
    """Delete documents, and withdraw the cached answers that drew on them."""
    with open_memory(settings) as memory:
        for name in names:
            _text(memory, name, tenant)
        count = sum(memory.documents.delete(name, tenant=tenant) for name in names)
    say(f"Deleted {counted(count, 'document')}.")


def _text(memory: Memory, name: str, tenant: str) -> str:
    if (document := memory.documents.get(name, tenant=tenant)) is None:
        raise NotFound(f"tenant {tenant!r} has no document {name!r}")
    return document.text
