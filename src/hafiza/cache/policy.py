"""Which answers may be kept, and for whom. Nothing here reads or writes anything."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import lru_cache

from hafiza.cache.lazy import Lazy
from hafiza.core.json import check_json, digest
from hafiza.core.limits import MAX_CACHED_CHARACTERS, checked_name, checked_names
from hafiza.errors import InvalidInput
from hafiza.settings import DomainPolicy, Reuse, Settings
from hafiza.stores.protocols.cache import Scope, question_hash

SCOPE_FIELDS = tuple(field.name for field in fields(Scope))
EVERY = "*"
"""The domain of an approved answer that has none, and the audience of a verdict on an approved answer."""

_STRICTEST_FIRST: tuple[Reuse, ...] = ("off", "shadow", "exact", "semantic")
_DEFAULT_POLICY = DomainPolicy()


@dataclass(frozen=True)
class Query:
    """A question with all that policy says about it. Only answers in the same `partition` may serve it."""

    question: str
    scope: Scope
    user: str | None
    partition: str
    key: str
    reuse: Reuse
    """Never "shadow", which is `shadow` beside the mode that it tries."""
    ttl: float
    min_similarity: float
    asker: str | None = None
    shadow: bool = False

    @Lazy
    def words(self) -> str:
        return words_hash(self.scope.tenant, self.question)

    @property
    def question_hash(self) -> str:
        return question_hash(self.scope.tenant, self.question)

    @property
    def is_private(self) -> bool:
        """Whether its answers are for one person."""
        return self.scope.security is None and (self.user is not None or self.asker is not None)

    @property
    def audience(self) -> str:
        return audience_of(self.scope.tenant, self.scope.security, self.user)

    @property
    def audiences(self) -> tuple[str, str]:
        """Those whose notes bear on this question."""
        return self.audience, EVERY

    @property
    def approved_partitions(self) -> tuple[str, ...]:
        """Where the approved answers for this scope lie, the narrowest first."""
        return _approved_partitions(self.scope.tenant, self.scope.security, self.scope.domain)

    def parts(self, context: Mapping[str, str]) -> dict[str, str]:
        """A short hash for each thing that divides the cache, under a name that a person can read."""
        asker = None if self.scope.security else (self.user, self.asker)
        named = {name.replace("_", " "): getattr(self.scope, name) for name in _DIVIDING} | {"user": asker}
        return {name: _short_hash(value) for name, value in (named | dict(context)).items()}


_DIVIDING = tuple(name for name in SCOPE_FIELDS if name not in ("tenant", "security"))


@lru_cache(maxsize=4096)
def _short_hash(value: object) -> str:
    return digest(value)[:8]


def strictest(*modes: Reuse) -> Reuse:
    for mode in modes:
        if mode not in _STRICTEST_FIRST:
            raise InvalidInput(f'cache must be "semantic", "exact", "shadow" or "off", not {mode!r:.40}')
    return min(modes, key=_STRICTEST_FIRST.index)


def query(
    question: str,
    scope: Scope,
    context: object,
    user: str | None,
    asker: str | None,
    reuse: Reuse,
    settings: Settings,
    salts: Mapping[str, str],
) -> Query:
    if not isinstance(question, str):
        raise InvalidInput(f"a question must be a string, not a {type(question).__name__}")
    checked_scope(scope)
    checked_names(user=user, asker=asker)
    check_json(context, "the context")
    policy = settings.domains.get(scope.domain, _DEFAULT_POLICY)
    salt = salts.get(digest(scope.tenant, scope.application, scope.domain), "") if salts else ""
    private = scope.security is None
    partition = _partition(scope, user if private else None, salt, policy.interchangeable_models)
    if private and asker:
        partition = digest(partition, "asker", asker)
    if context not in (None, [], {}):
        partition = digest(partition, context)
    modes = (reuse, settings.cache, policy.cache)
    shadow = strictest(*modes) == "shadow"
    return Query(
        question,
        scope,
        user,
        partition,
        key_of(partition, question),
        strictest("semantic", *(mode for mode in modes if mode != "shadow")),
        policy.ttl or settings.cache_ttl,
        settings.min_similarity if policy.min_similarity is None else policy.min_similarity,
        asker if private else None,
        shadow,
    )


def checked_scope(scope: Scope) -> Scope:
    if not isinstance(scope, Scope):
        raise InvalidInput(f"scope must be a hafiza.Scope, not a {type(scope).__name__}")
    try:
        _values(scope)
    except TypeError:
        raise InvalidInput("every field of a scope must be a string") from None
    return scope


def key_of(partition: str, question: str) -> str:
    return digest(partition, question.strip())


def words_hash(tenant: str, question: str) -> str:
    """Equal for nearly all questions that the verifier finds the same."""
    from hafiza.cache.verifier import words_key

    return digest(tenant, words_key(question) or question.strip())[:16]


@lru_cache(maxsize=4096)
def audience_of(tenant: str, security: str | None, user: str | None) -> str:
    """Those for whom a verdict holds, whatever their model, prompt and documents."""
    return digest(tenant, security, None if security else user)


@lru_cache(maxsize=4096)
def _approved_partitions(tenant: str, security: str | None, domain: str) -> tuple[str, ...]:
    scopes = dict.fromkeys((one, other) for one in (security, None) for other in (domain, EVERY))
    return tuple(digest("approved", tenant, *scope) for scope in scopes)


@lru_cache(maxsize=4096)
def _values(scope: Scope) -> dict[str, object]:
    values: dict[str, object] = {name: getattr(scope, name) for name in SCOPE_FIELDS}
    for name, value in values.items():
        if value is not None or name not in ("security", "endpoint"):
            checked_name(f"the scope's {name}", value)
    return values


@lru_cache(maxsize=4096)
def _partition(scope: Scope, user: str | None, salt: str, interchangeable: frozenset[str]) -> str:
    """The user has a place of its own in the hash, so no security scope can pass for a user."""
    values = _values(scope)
    if scope.model in interchangeable:
        values = values | {"model": sorted(interchangeable), "endpoint": None}
    return digest(values, user, salt)


def unfit_to_keep(question: str, answer: str, supplied: str = "") -> str | None:
    """Why this answer must not be reused, if it must not. `supplied` is the rest of the prompt."""
    from hafiza.cache.verifier import unfit_answer

    if not question.strip() or not answer.strip():
        return "the question or the answer is empty"
    if max(len(question), len(answer)) > MAX_CACHED_CHARACTERS:
        return f"the question or the answer is longer than {MAX_CACHED_CHARACTERS:,} characters"
    return unfit_answer(question, answer, supplied)
