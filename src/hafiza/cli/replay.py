"""`hafiza replay`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from hafiza.cli.options import Values, json_option, name_option, with_settings
from hafiza.cli.output import counted, excerpt, note, progress, say, say_json, say_table
from hafiza.cli.transfer import left_out_lines, read_source, replacing, source_options
from hafiza.display.labels import rule_label
from hafiza.memory import Memory
from hafiza.replay.report import Report
from hafiza.transfer.sources import shown
from hafiza.transfer.stage import open_stage

_EXAMPLES_PRINTED = 4


@click.command()
@click.argument("log")
@click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write a report with charts."
)
@click.option("--threshold", type=click.FloatRange(0, 1), default=0.9, help="The similarity to compare with.")
@click.option("--standalone", is_flag=True, help="Treat each question as if no turn came before it.")
@click.option("--shared", is_flag=True, help="Let users and sessions share answers.")
@click.option(
    "--approved",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A sheet of approved answers to start with.",
)
@name_option(
    "--judge", "A chat model to call as the judge. The setting is not used, since its calls are paid."
)
@json_option
@source_options
@with_settings("max_wrong", "cache_ttl", "embedder", "prices", without=("judge",))
def replay(
    settings: Values,
    log: str,
    html: Path | None,
    threshold: float,
    standalone: bool,
    shared: bool,
    approved: Path | None,
    judge: str | None,
    json: bool,
    **reading: Any,
) -> None:
    """Measure what the cache would have saved on a recorded log, beside a fixed similarity threshold.

    LOG holds questions with their answers, or chats, in any form that `hafiza import` reads; - is standard
    input. No chat model is asked for an answer, and your database is not touched.
    """
    from hafiza.cli.approve import approve_sheet
    from hafiza.replay import page, run

    def approve(memory: Memory, tenant: str) -> None:
        if approved:
            approve_sheet(memory, approved, tenant=tenant)

    if html and html.resolve() == Path(log).resolve():
        raise click.UsageError("--html names the log itself")
    with replacing(html) if html else nullcontext() as file, open_stage(keeps_calls=True) as stage:
        for line in left_out_lines(read_source(stage, log, **reading)):
            note(line)
        with progress("Replaying", stage.size) as advance:
            options: dict[str, Any] = {"threshold": threshold, "standalone": standalone, "shared": shared}
            report = run.replay(
                stage, settings | {"judge": judge}, approve=approve, advance=advance, **options
            )
        if file:
            file.write(page.page(report, Path(shown(log)).name).encode(errors="replace"))
    if json:
        say_json(report)
    else:
        _say_report(report, shown(log))
    if html:
        note(f"Wrote {html}.")


def _say_report(report: Report, source: str) -> None:
    say(f"Replayed {counted(report.requests, 'request')} from {source}.\n")
    if why := report.why_little():
        say(f"{why}\n")
    say_table(["", *report.names], report.rows())
    for title, examples in report.examples():
        say(f"\n{title}")
        for one in examples[:_EXAMPLES_PRINTED]:
            say(f"  {one.similarity:.2f}  asked:  {excerpt(one.asked, 90)}")
            say(f"        stored: {excerpt(one.stored, 90)}")
            if one.reason:
                say(f"        {rule_label(one.rule) + ': ' if one.rule else ''}{excerpt(one.reason, 200)}")
    say("\n" + "\n".join(report.notes()))
