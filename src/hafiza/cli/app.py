"""The list of commands, and the one place where a failure becomes a line and an exit code."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from hafiza.cli.output import complain, note, prepare_streams
from hafiza.errors import HafizaError

# A command's module is imported only when it runs.
COMMANDS = {
    "chat": ("chat.chat", "Chat with a model that remembers."),
    "sessions": ("sessions.sessions", "List, show and delete conversations."),
    "facts": ("facts.facts", "List, add and forget what is known about a user."),
    "docs": ("documents.docs", "Add, search and delete the documents that answers draw on."),
    "cache": ("cache.cache", "Approve, list, explain, invalidate and count cached answers."),
    "replay": ("replay.replay", "Measure what the cache would have saved on a recorded log."),
    "import": ("transfer.import_", "Bring in conversations from files, SQLite or Redis."),
    "export": ("transfer.export", "Write conversations and documents as JSON Lines."),
    "erase": ("maintenance.erase", "Remove a user or a tenant from everything."),
    "keys": ("keys.keys", "Create, list and revoke the gateway's keys."),
    "serve": ("serve.serve", "Run the OpenAI-compatible gateway and the console."),
    "mcp": ("mcp.mcp", "Serve a user's memory to an MCP client."),
    "models": ("models.models", "Download the models ahead of their use."),
    "migrate": ("maintenance.migrate", "Create or update the tables, and the vector index."),
}
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        place, summary = COMMANDS[cmd_name]
        module, name = place.split(".")
        command: click.Command = getattr(import_module(f"hafiza.cli.{module}"), name)
        command.help = command.help or summary
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(
    "hafiza",
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110, "show_default": True},
)
@click.version_option(package_name="hafiza", message="hafiza %(version)s")
def root() -> None:
    """Memory for LLM chat applications.

    Settings come from flags, then HAFIZA_* variables, then hafiza.toml. Give keys, and URLs with
    passwords, by variable: other users of a machine can see flags.
    """


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    try:
        with root.make_context("hafiza", list(arguments) or ["--help"]) as context:
            root.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as ending:
        return ending.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        note(error.format_message())
        return error.exit_code
    except click.UsageError as error:
        advice = f" (see `{error.ctx.command_path} --help`)" if error.ctx else ""
        return _fail(error.format_message().rstrip(".") + advice, error.exit_code)
    except (KeyboardInterrupt, click.Abort):
        return _fail("interrupted", _INTERRUPTED)
    except BrokenPipeError:
        _abandon_stdout()
        return _PIPE_CLOSED
    except HafizaError as error:
        return _fail(str(error), 1)
    except OSError as error:
        return _fail(": ".join(str(part) for part in (error.filename, error.strerror or error) if part), 1)
    return 0


def main() -> NoReturn:
    # Imports make many objects and no garbage. Looking through them, then and at exit, slows a short command.
    gc.set_threshold(50_000)
    prepare_streams()
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def _fail(message: str, code: int) -> int:
    try:
        sys.stdout.flush()
    except OSError:
        _abandon_stdout()
    complain(message)
    return code


def _abandon_stdout() -> None:
    """Python flushes stdout again as it exits, and would complain again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
