"""The one definition of Hafiza's settings: keyword arguments, flags, variables and `hafiza.toml`."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from hafiza.errors import SettingsError

Reuse = Literal["semantic", "exact", "shadow", "off"]
Reach = Literal["session", "user", "off"]
Seconds = Annotated[float, Meta(gt=0, le=1e10)]
Share = Annotated[float, Meta(ge=0, le=1)]


class DomainPolicy(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What one domain does differently from the rest of the cache."""

    cache: Reuse = "semantic"
    ttl: Seconds | None = None
    min_similarity: Share | None = None
    interchangeable_models: frozenset[str] = frozenset()


class Price(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a model charges for a million tokens, in any one currency."""

    input: Annotated[float, Meta(ge=0)]
    output: Annotated[float, Meta(ge=0)]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    db: Annotated[str, Meta(description="A SQLite path, or a sqlite, postgresql, oracle or redis URL.")] = (
        "hafiza.db"
    )
    hot: Annotated[str | None, Meta(description="A Redis URL to keep active sessions and answers in.")] = None
    replica: Annotated[str | None, Meta(description="A standby or True Cache URL for cache reads.")] = None

    model: Annotated[Any, Meta(description="A chat model at the endpoint, or local:<hub id>.")] = None
    model_id: Annotated[str | None, Meta(description="The name of a callable model.")] = None
    base_url: Annotated[str | None, Meta(description="The OpenAI-compatible endpoint.")] = None
    api_key: Annotated[str | None, Meta(description="The endpoint's key.")] = None
    timeout: Annotated[Seconds, Meta(description="Seconds to wait for the endpoint.")] = 60.0
    parameters: Annotated[dict[str, Any], Meta(description="Sent with each turn, such as temperature.")] = {}
    embedder: Annotated[Any, Meta(description="A hub id, a folder, or openai:<name>.")] = None
    embedder_id: Annotated[str | None, Meta(description="The name of a callable embedder.")] = None

    budget: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Meta(
            description="The most tokens in a prompt. Without it, a turn goes whole, with 3,000 of context."
        ),
    ] = None
    shorten: Annotated[
        bool, Meta(description="Cut a turn that cannot fit the budget, and do not refuse it.")
    ] = False
    system: Annotated[str | None, Meta(description="The system prompt, in place of the template's.")] = None
    recall: Annotated[Reach, Meta(description="Where a turn looks for older messages.")] = "session"
    fact_model: Annotated[Any, Meta(description="A chat model that selects facts, after the rules.")] = None

    cache: Annotated[Reuse, Meta(description="Which answers may be reused.")] = "semantic"
    cache_ttl: Annotated[Seconds, Meta(description="Seconds for which an answer may be reused.")] = 86400.0
    max_entries: Annotated[int, Meta(ge=1, description="The most cached answers of a tenant.")] = 1_000_000
    min_similarity: Annotated[Share, Meta(description="The least similarity of a semantic hit.")] = 0.2
    judge: Annotated[Any, Meta(description="A chat model that checks which answers may be shared.")] = None
    max_wrong: Annotated[Share, Meta(description="The most wrong answers, as a share of learned hits.")] = (
        0.01
    )
    judge_calls_per_day: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        Meta(description="A tenant's cap on judge calls: 2,000, or none for a callable."),
    ] = None
    domains: Annotated[dict[str, DomainPolicy], Meta(description="Cache policy by domain.")] = {}
    prices: Annotated[dict[str, Price], Meta(description="Each model's input and output price.")] = {}

    user_header: Annotated[str | None, Meta(description="A front end's header that names the user.")] = None
    session_header: Annotated[str | None, Meta(description="One that names the session.")] = None
    max_body: Annotated[int, Meta(ge=1, description="The most bytes in a request to the gateway.")] = 2**25
    rate_limit: Annotated[int, Meta(ge=1, description="A key's requests a minute, in each worker.")] = 600_000

    def __repr__(self) -> str:
        # URLs and the key hold secrets.
        return f"Settings(budget={self.budget}, cache={self.cache!r}, …)"


def checked_settings(values: Mapping[str, Any]) -> Settings:
    """Settings from keyword arguments. The endpoint and its key default to OpenAI's usual variables."""
    given = {name: value for name, value in values.items() if value is not None}
    for name in ("base_url", "api_key"):
        given.setdefault(name, os.environ.get(f"OPENAI_{name.upper()}") or None)
    try:
        return msgspec.convert(given, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise SettingsError(f"bad setting: {error}".replace("$.", "")) from None


def configured(flags: Mapping[str, Any], file: Path = Path("hafiza.toml")) -> dict[str, Any]:
    """The settings of the CLI and the gateway: flags over `HAFIZA_*` variables over the file."""
    try:
        values = tomllib.loads(file.read_text("utf-8-sig")) if file.exists() else {}
    except (OSError, ValueError, RecursionError) as error:
        raise SettingsError(f"cannot read {file}: {error}") from None
    for name in Settings.__struct_fields__:
        if variable := os.environ.get(f"HAFIZA_{name.upper()}"):
            values[name] = variable
    values.update({name: value for name, value in flags.items() if value is not None})
    for name in ("parameters", "domains", "prices"):
        if isinstance(values.get(name), str):
            try:
                values[name] = msgspec.json.decode(values[name])
            except (msgspec.DecodeError, RecursionError) as error:
                raise SettingsError(f"{name} must be a JSON object: {error}") from None
    return values
