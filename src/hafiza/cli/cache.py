"""`hafiza cache`."""

import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import click

from hafiza.cache.cache import SELECTORS
from hafiza.cache.export import Format, exported
from hafiza.cache.results import Explanation, Hit
from hafiza.cache.stats import Stats
from hafiza.charts import percent
from hafiza.cli.options import (
    COUNT,
    Command,
    Values,
    json_option,
    name_option,
    offset_option,
    open_memory,
    other_tenants,
    tenant_option,
    with_settings,
)
from hafiza.cli.output import counted, excerpt, note, say, say_json, say_table, when
from hafiza.core.json import without
from hafiza.errors import NotFound
from hafiza.memory import Memory
from hafiza.stores.protocols.cache import FOREVER, Entry, Outcome
from hafiza.text.terms import terms

cache = click.Group("cache")

_ENTRIES_SEARCHED = 20_000
_SCOPES_TRIED = 30


_hours_option = click.option(
    "--hours", type=click.IntRange(1, 10**5), metavar="N", help="Only the last few hours."
)
_limit_option = click.option("--limit", type=COUNT, default=100, metavar="N", help="The most rows to print.")


def _text_option(what: str) -> Callable[[Command], Command]:
    return click.option("--text", metavar="TEXT", help=f"Only {what} this, however it is spelt or spaced.")


def _since(hours: int | None) -> float:
    return time.time() - hours * 3600 if hours else 0


def _selecting(command: Command) -> Command:
    command = with_settings(without=("model",))(command)
    for name in reversed(SELECTORS):
        if name == "text":
            _text_option("answers whose question or answer holds")(command)
            continue
        described = {"security": "security scope"}.get(name, name.replace("_", " "))
        name_option("--" + name.replace("_", "-"), f"Only answers with this {described}.")(command)
    return tenant_option(command)


def _given(selector: dict[str, str | None]) -> dict[str, Any]:
    return {name: value for name, value in selector.items() if value is not None}


@cache.command("list")
@_limit_option
@offset_option
@json_option
@_selecting
def list_(settings: Values, tenant: str, limit: int, offset: int, json: bool, **selector: str | None) -> None:
    """List cached answers, withdrawn ones too, the newest first."""
    with open_memory(settings) as memory:
        found = memory.cache.entries(tenant=tenant, limit=limit + 1, offset=offset, **_given(selector))
        hint = "" if found else other_tenants(memory, tenant)
    if json:
        say_json([_entry_json(entry) for entry in found[:limit]])
    elif found:
        say_table(
            ["ID", "STORED", "STATE", "HITS", "MODEL", "QUESTION"],
            (
                [one.id, when(one.created), _state(one), one.hits, one.scope.model, excerpt(one.question)]
                for one in found[:limit]
            ),
        )
    else:
        note(f"No such answers in tenant {tenant!r}.{hint}")
    if len(found) > limit:
        note(f"There are more: add --offset {offset + limit}.")


def _state(entry: Entry) -> str:
    live = "approved" if entry.approval else "live"
    return "invalidated" if entry.invalidated else "expired" if entry.expires <= time.time() else live


def _entry_json(entry: Entry) -> dict[str, Any]:
    fields = without(asdict(entry), "key", "partition")
    times = {name: when(fields[name]) for name in ("created", "expires", "invalidated")}
    return fields | times | ({"expires": None} if entry.expires == FOREVER else {}) | {"state": _state(entry)}


@cache.command()
@click.argument("question")
@click.option("--scopes", type=click.IntRange(min=1), default=3, metavar="N", help="The most scopes to show.")
@json_option
@_selecting
def explain(
    settings: Values, question: str, tenant: str, scopes: int, json: bool, **selector: str | None
) -> None:
    """Show the candidates for a question, their similarity, and what decided.

    The question is tried in the scopes that answers were stored in, and the nearest are shown. A request
    reaches a scope only with the same system prompt, history and parameters. Nothing is counted or stored.
    """
    with open_memory(settings) as memory:
        tried = [
            (entry, memory.cache.explain_beside(question, entry))
            for entry in _likely_scopes(memory, question, tenant, _given(selector))[
                : max(scopes, _SCOPES_TRIED)
            ]
        ]
        hint = "" if tried else other_tenants(memory, tenant)
    tried.sort(key=lambda pair: _closeness(pair[1]), reverse=True)
    shown = tried[:1] + [pair for pair in tried[1:scopes] if pair[1].candidates]
    if json:
        say_json(
            [
                {"scope": entry.scope, "user": entry.user, "outcome": _outcome(explained)}
                | {"reason": explained.result.reason, "candidates": explained.candidates}
                for entry, explained in shown
            ]
        )
    elif shown:
        for entry, explained in shown:
            _say_explanation(entry, explained)
    else:
        say(f"miss: tenant {tenant!r} has no such cached answers.{hint}")


def _likely_scopes(memory: Memory, question: str, tenant: str, selector: dict[str, Any]) -> list[Entry]:
    """An entry from each partition: the largest ones first, then those that share most words."""
    wanted = set(terms(question[:500]))
    entries = memory.cache.entries(tenant=tenant, limit=_ENTRIES_SEARCHED, **selector)
    if len(entries) == _ENTRIES_SEARCHED:
        note(f"Trying the scopes of the newest {_ENTRIES_SEARCHED:,} answers. Options narrow the search.")
    partitions: dict[str, list[Entry]] = {}
    for entry in sorted(entries, key=lambda entry: -len(wanted.intersection(terms(entry.question[:500])))):
        partitions.setdefault(entry.partition, []).append(entry)
    largest = sorted(partitions.values(), key=len, reverse=True)[: _SCOPES_TRIED // 3]
    return list({group[0].partition: group[0] for group in (*largest, *partitions.values())}.values())


def _closeness(explained: Explanation) -> tuple[bool, bool, float]:
    withdrawn = not isinstance(explained.result, Hit) and explained.result.rule in ("expired", "invalidated")
    return bool(explained.result), withdrawn, max((one.similarity for one in explained.candidates), default=0)


def _outcome(explained: Explanation) -> str:
    return explained.result.kind if isinstance(explained.result, Hit) else "miss"


def _say_explanation(entry: Entry, explained: Explanation) -> None:
    say(f"{_outcome(explained)}{' hit' if explained.result else ''}: {explained.result.reason}")
    fields = {"user": entry.user, **asdict(entry.scope)}.items()
    say(
        "  in "
        + ", ".join(f"{name}={value}" for name, value in fields if value not in (None, "default", "1"))
    )
    for one in explained.candidates:
        say(f"  {one.similarity:.3f}  {'allowed' if one.served else 'refused'}  {excerpt(one.question, 90)}")
        say(f"         {one.rule}: {one.reason}")
        if one.served:
            say(f"         answer {one.id}: {excerpt(one.answer, 60)}")
    say()


@cache.command()
@click.option("--all", "everything", is_flag=True, help="Every answer of the tenant.")
@click.option("--reason", metavar="TEXT", help="Kept with each answer.")
@_selecting
def invalidate(
    settings: Values, tenant: str, everything: bool, reason: str | None, **selector: str | None
) -> None:
    """Withdraw the answers that match every option, in every process, at once."""
    chosen = _given(selector)
    if everything == bool(chosen):
        raise click.UsageError("give either --all, or options that select answers, such as --id or --source")
    with open_memory(settings) as memory:
        count = memory.cache.invalidate(tenant=tenant, reason=reason, **chosen)
        if "id" in chosen and not count and not memory.cache.entries(tenant=tenant, id=chosen["id"]):
            raise NotFound(f"tenant {tenant!r} has no cached answer {chosen['id']!r}")
    say(f"Invalidated {counted(count, 'answer')}.")


@cache.command()
@click.argument("file", type=click.Path(path_type=Path))
@tenant_option
@name_option("--security", "Serve them in this security scope only.")
@name_option("--domain", "Serve them in this domain only.")
@with_settings("embedder")
def approve(settings: Values, file: Path, tenant: str, security: str | None, domain: str | None) -> None:
    """Approve the answers in a CSV, TSV or Excel sheet, to be served from the first request.

    It needs the columns question and answer, and may have question 2 and so on, sources, security and domain.
    A question that was approved before gets its new answer. If any row is at fault, nothing is approved.
    """
    from hafiza.cli.approve import approve_sheet

    with open_memory(settings, create=True) as memory:
        answers, questions = approve_sheet(memory, file, tenant=tenant, security=security, domain=domain)
    say(f"Approved {counted(answers, 'answer')} for {counted(questions, 'question')}.")


@cache.command()
@tenant_option
@_text_option("those that hold")
@_limit_option
@offset_option
@json_option
@with_settings()
def approved(settings: Values, tenant: str, text: str | None, limit: int, offset: int, json: bool) -> None:
    """List approved answers. `hafiza cache invalidate --id` withdraws one."""
    with open_memory(settings) as memory:
        found = memory.cache.approved(tenant=tenant, text=text, limit=limit + 1, offset=offset)
        hint = "" if found else other_tenants(memory, tenant)
    if json:
        say_json([asdict(one) | {"created": when(one.created)} for one in found[:limit]])
    elif found:
        say_table(
            ["ID", "SECURITY", "DOMAIN", "HITS", "QUESTIONS", "FIRST QUESTION"],
            (
                [one.id, one.security, one.domain, one.hits, len(one.questions), excerpt(one.questions[0])]
                for one in found[:limit]
            ),
        )
    else:
        note(f"No such approved answers in tenant {tenant!r}.{hint}")
    if len(found) > limit:
        note(f"There are more: add --offset {offset + limit}.")


@cache.command()
@tenant_option
@_hours_option
@click.option("--outcome", type=click.Choice(get_args(Outcome)), help="Only decisions with this outcome.")
@name_option("--rule", "Only decisions by this rule, such as expired or learned.")
@_text_option("decisions whose questions or answers hold")
@click.option("--format", type=click.Choice(get_args(Format)), default="csv", help="CSV, or JSON lines.")
@with_settings()
def decisions(settings: Values, tenant: str, hours: int | None, format: Format, **wanted: str | None) -> None:
    """Export what became of each lookup, and why, the newest first. Redirect it to a file."""
    with open_memory(settings) as memory:
        for piece in exported(memory.cache.decisions, format, tenant=tenant, since=_since(hours), **wanted):
            if sys.stdout.isatty():
                say(piece.decode("utf-8-sig"), end="")
            else:
                sys.stdout.buffer.write(piece)


@cache.command()
@tenant_option
@_hours_option
@json_option
@with_settings("prices")
def stats(settings: Values, tenant: str, hours: int | None, json: bool) -> None:
    """Count hits, savings, near-misses and times, over every process."""
    with open_memory(settings) as memory:
        totals = memory.cache.stats(tenant=tenant, since=_since(hours))
        if not totals.requests:
            note(f"No requests in tenant {tenant!r}.{other_tenants(memory, tenant)}")
    if json:
        say_json(totals)
        return
    for label, value in _stats_lines(totals):
        say(f"{label:<30}{value:,}" if isinstance(value, int) else f"{label:<30}{value}")
    for sentence in totals.learning:
        say(sentence)


def _money(amount: float | None) -> str:
    return "set prices to see it" if amount is None else f"{amount:,.{2 if abs(amount) >= 1 else 4}f}"


def _stats_lines(totals: Stats) -> list[tuple[str, int | str]]:
    wrong = "not estimated yet"
    if totals.wrong_rate is not None and totals.wrong_rate_interval:
        low, high = map(percent, totals.wrong_rate_interval)
        wrong = f"{percent(totals.wrong_rate)} (95% interval: {low} to {high})"
    shadow, priced = totals.shadow, totals.money_saved is not None
    shadow_lines: list[tuple[str, int | str]] = [
        ("Shadow: would have been hits", shadow.hits),
        ("  fresh answer agreed", shadow.agreed),
        ("  fresh answer differed", shadow.differed),
        ("  would have saved, net", _money(shadow.money)),
    ]
    return [
        ("Requests", totals.requests),
        ("Hit rate", percent(totals.hit_rate)),
        ("Exact hits", totals.exact_hits),
        ("Semantic candidates", totals.semantic_candidates),
        ("Semantic hits", totals.semantic_hits),
        ("  learned", totals.learned_hits),
        ("Hits on approved answers", totals.approved_hits),
        ("Requests that shared a call", totals.shared_calls),
        ("Misses", sum(totals.misses.values())),
        *((f"  {rule}", count) for rule, count in totals.misses.items()),
        *((f"  another {part}", count) for part, count in totals.differed.items()),
        ("Near-misses", sum(totals.near_misses.values())),
        ("Model calls avoided, net", totals.calls_avoided),
        ("Tokens avoided, net", totals.tokens_avoided),
        ("Money saved, net", _money(totals.money_saved)),
        *([("  models without a price", ", ".join(totals.unpriced))] if priced and totals.unpriced else []),
        *(shadow_lines if shadow.hits else []),
        ("Judge calls", totals.judge_calls),
        ("Background calls", totals.background_calls),
        ("Audits", totals.audits),
        ("Checks", totals.checks),
        ("Wrong among learned hits", wrong),
        ("Answers stored", totals.stored),
        ("Expiries", totals.expiries),
        ("Invalidations", totals.invalidations),
        *(
            (
                f"{name.capitalize()} time, ms",
                "  ".join(f"{rank} {ms:g}" for rank, ms in times.items()) or "-",
            )
            for name, times in totals.milliseconds.items()
        ),
    ]
