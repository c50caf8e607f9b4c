"""Which answers may be kept, and for whom. Nothing here reads or writes anything."""

from dataclasses import dataclass, fields
from functools import lru_cache

from hafiza.core.json import check_json, digest
from hafiza.core.limits import MAX_CACHED_CHARACTERS, checked_name, checked_names
from hafiza.errors import InvalidInput
from hafiza.settings import DomainPolicy, Reuse, Settings
from hafiza.stores.protocols.cache import Scope

SCOPE_FIELDS = tuple(field.name for field in fields(Scope))
_STRICTEST_FIRST: tuple[Reuse, ...] = ("off", "exact", "semantic")
_DEFAULT_POLICY = DomainPolicy()


@dataclass(frozen=True, slots=True)
class Query:
    """A question with all that policy says about it. The exact and the semantic path share `partition`."""

    question: str
    scope: Scope
    user: str | None
    partition: str
    key: str
    reuse: Reuse
    ttl: float
    min_similarity: float
    asker: str | None = None


def strictest(*modes: Reuse) -> Reuse:
    for mode in modes:
        if mode not in _STRICTEST_FIRST:
            raise InvalidInput(f'cache must be "semantic", "exact" or "off", not {mode!r:.40}')
    return min(modes, key=_STRICTEST_FIRST.index)


def query(
    question: str,
    scope: Scope,
    context: object,
    user: str | None,
    reuse: Reuse,
    embedder: str,
    settings: Settings,
    asker: str | None = None,
) -> Query:
    if not isinstance(question, str):
        raise InvalidInput(f"a question must be a string, not a {type(question).__name__}")
    if not isinstance(scope, Scope):
        raise InvalidInput(f"scope must be a hafiza.Scope, not a {type(scope).__name__}")
    checked_names(user=user)
    check_json(context, "the context")
    try:
        policy = settings.domains.get(scope.domain, _DEFAULT_POLICY)
        audience = _audience(
            scope, user if scope.security is None else None, embedder, policy.interchangeable_models
        )
    except TypeError:
        raise InvalidInput("every field of a scope must be a string") from None
    asker = asker if scope.security is None else None
    audience = audience if asker is None else digest(audience, "asker", asker)
    partition = digest(audience, context) if context not in (None, [], {}) else audience
    return Query(
        question,
        scope,
        user,
        partition,
        key_of(partition, question),
        strictest(reuse, settings.cache, policy.cache),
        policy.ttl or settings.cache_ttl,
        settings.min_similarity if policy.min_similarity is None else policy.min_similarity,
        asker,
    )


def key_of(partition: str, question: str) -> str:
    return digest(partition, question.strip())


@lru_cache(maxsize=4096)
def _audience(scope: Scope, user: str | None, embedder: str, interchangeable: frozenset[str]) -> str:
    """The user has a place of its own in the hash, so no security scope can pass for a user."""
    values: dict[str, object] = {name: getattr(scope, name) for name in SCOPE_FIELDS}
    for name, value in values.items():
        if value is not None or name not in ("security", "endpoint"):
            checked_name(f"the scope's {name}", value)
    if scope.model in interchangeable:
        values |= {"model": sorted(interchangeable), "endpoint": None}
    return digest(values, user, embedder)


def unfit_to_keep(question: str, answer: str, supplied: str = "") -> str | None:
    """Why this answer must not be reused, if it must not."""
    from hafiza.cache.verifier import unfit_answer

    if not question.strip() or not answer.strip():
        return "the question or the answer is empty"
    if max(len(question), len(answer)) > MAX_CACHED_CHARACTERS:
        return f"the question or the answer is longer than {MAX_CACHED_CHARACTERS:,} characters"
    return unfit_answer(question, answer, supplied)
