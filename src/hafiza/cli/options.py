"""What commands share: flags made from `Settings`, the usual options, and opening the memory."""

import logging
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

import click

from hafiza.cli.output import complain
from hafiza.errors import NotFound
from hafiza.settings import Settings, checked_settings, configured

if TYPE_CHECKING:
    from hafiza.memory import Memory

Command = Callable[..., None]
Values = dict[str, Any]
"""Keyword arguments for `Memory`."""

COUNT = click.IntRange(min=0)
EVERY_SETTING = Settings.__struct_fields__
_DEFAULTS = Settings()

tenant_option = click.option("--tenant", default="default", metavar="NAME", help="The tenant.")
json_option = click.option("--json", is_flag=True, help="Print JSON.")
offset_option = click.option("--offset", type=COUNT, default=0, metavar="N", help="Rows to skip.")


def name_option(flag: str, help: str, default: str | None = None) -> Callable[[Command], Command]:
    return click.option(flag, metavar="NAME", default=default, help=help)


def with_settings(*shown: str, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Give a command a flag for each setting, and pass it the configured values as its first argument.

    It goes nearest the function. Help lists --db and the settings `shown`; `without` frees a flag's name.
    """
    names = [name for name in EVERY_SETTING if name not in without]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            logging.getLogger("hafiza").addHandler(_WARNINGS)
            command(configured({name: arguments.pop(name) for name in names}), **arguments)

        for name in reversed(names):
            _flag(name, name in ("db", *shown))(run)
        return run

    return decorate


def open_memory(settings: Values, *, create: bool = False, models: bool = False) -> "Memory":
    """Only `create` makes a SQLite file, and only with `models` can a chat model or a judge be called."""
    from hafiza.memory import Memory
    from hafiza.stores import sqlite_file

    path = sqlite_file(checked_settings(settings).db)
    if not create and path and not Path(path).expanduser().exists():
        raise NotFound(f"there is no database at {path}; name yours with --db or HAFIZA_DB")
    return Memory(**settings if models else {**settings, "model": None, "judge": None, "fact_model": None})


def other_tenants(memory: "Memory", tenant: str) -> str:
    """A hint for an empty result, whose usual cause is a forgotten --tenant."""
    others = [name for name in memory.tenants() if name != tenant]
    return f" Other tenants: {', '.join(others[:10])}." if others else ""


def _flag(name: str, shown: bool) -> Callable[[Command], Command]:
    """Every flag is read as text, as a variable is, so that `Settings` alone says what is valid."""
    kind, *notes = get_args(Settings.__annotations__[name])
    help = " ".join(meta.description for meta in notes if meta.description)
    if isinstance(default := getattr(_DEFAULTS, name), str | int | float) and kind is not bool:
        help += f"  [default: {default}]"
    if kind is bool:
        return click.option("--" + name, is_flag=True, default=None, help=help, hidden=not shown)
    if get_origin(kind) is Literal:
        metavar = "|".join(get_args(kind))
    else:
        metavar = (
            "JSON"
            if isinstance(default, dict)
            else "N"
            if isinstance(default, int | float) or name == "budget"
            else "TEXT"
        )
    return click.option("--" + name.replace("_", "-"), metavar=metavar, help=help, hidden=not shown)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(self.format(record))


_WARNINGS = _Warnings(logging.WARNING)
