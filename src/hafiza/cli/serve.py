"""`hafiza serve`."""

import click

from hafiza.cli.options import EVERY_SETTING, Values, with_settings
from hafiza.cli.output import note
from hafiza.errors import needs_extra

# As long as the OpenAI clients wait: a model that reasons can be silent for minutes.
_TIMEOUT_SECONDS = 600


@click.command("serve")
@click.option(
    "--upstream",
    metavar="URL",
    help="The endpoint to relay, such as https://api.openai.com/v1. [default: base_url]",
)
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where to listen.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, metavar="N", help="0 picks a free one.")
@click.option("--workers", type=click.IntRange(min=1), default=1, metavar="N", help="Processes.")
@click.option("--quiet", is_flag=True, help="Log no line for each request.")
@with_settings(*EVERY_SETTING)
def serve(settings: Values, upstream: str | None, host: str, port: int, workers: int, quiet: bool) -> None:
    """Run the gateway for OpenAI's and Anthropic's clients, with its REST API, MCP and the console.

    The upstream's key comes from OPENAI_API_KEY or HAFIZA_API_KEY. Clients get theirs from `hafiza keys`.
    Here --timeout is 600 unless it is set.
    """
    with needs_extra("server"):
        from hafiza.gateway import server

    server.serve(
        {"timeout": _TIMEOUT_SECONDS, "base_url": upstream, **settings},
        upstream,
        (host, port),
        workers=workers,
        quiet=quiet,
        announce=lambda url: note(f"Listening on {url}/v1, with the console at {url}/console"),
    )
