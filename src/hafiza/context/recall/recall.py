"""Bringing back the older messages that bear on a question."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from hafiza.context.recall.index import SessionIndexes
from hafiza.context.recall.ranking import about_speakers, likelihood, signs_of
from hafiza.core.messages import INSTRUCTING_ROLES, RESULT_ROLES, ROLES, Message, sendable, transcript_text
from hafiza.search.index import Index, Rows
from hafiza.search.indexer import Query
from hafiza.search.ranking import Match, best, chosen, starts
from hafiza.sessions.budget import Part
from hafiza.sessions.groups import Logged, groups
from hafiza.sessions.history import logged
from hafiza.sessions.template import quoted
from hafiza.stores.protocols.sessions import SessionInfo, SessionKey, SessionStore
from hafiza.text.tokens import Tokenizer

T = TypeVar("T")

LABEL = "earlier messages"
MOST_SESSIONS = 200

_IS_RESULT = np.isin(ROLES, RESULT_ROLES)
_INSTRUCTS = np.isin(ROLES, INSTRUCTING_ROLES)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = 86400
# What a quoted message, a date and the fence add, in tokens.
_LINE, _DATE, _FENCE = 2, 8, 20
_LEAST_TOKENS = 8
_SUREST = 2
# Wanted messages with no more than this many between them are read together.
_GAP = 6


class Source(NamedTuple):
    """A session, the last message of it that may be recalled, and any later ones that may too."""

    session: SessionInfo
    through: int
    also: Sequence[int] = ()

    def shows(self, index: Index) -> NDArray[np.bool_]:
        seqs = index.facts["seq"]
        wanted = (seqs <= self.through) | (np.isin(seqs, self.also) if self.also else False)
        return np.asarray(wanted & index.live & ~_INSTRUCTS[index.facts["role"]])


class _Unit(NamedTuple):
    """A message with its tool results, or with `span` a piece of a message. Units sort as they were said."""

    source: int
    first: int
    span: tuple[int, ...]
    last: int


class _Ranked(NamedTuple):
    """For each piece: its facts, its source, its score, and whether a tool-call group begins at it."""

    facts: NDArray[np.void]
    sources: Rows
    scores: NDArray[np.float32]
    opens: NDArray[np.bool_]


class Recall:
    def __init__(self, store: SessionStore, indexes: SessionIndexes) -> None:
        self._store = store
        self.indexes = indexes

    def others(self, key: SessionKey, security: str | None) -> list[Source]:
        """The user's other sessions that this scope may see, oldest first. Without a user there are none."""
        sessions = self._store.recent(key.tenant, key.user, MOST_SESSIONS, 0) if key.user else []
        sessions.sort(key=lambda session: session.created)
        return [
            Source(one, one.last_seq)
            for one in sessions
            if one.id != key.id and one.security in (None, security)
        ]

    def messages(
        self, sources: Sequence[Source], query: Query, budget: int, tokenizer: Tokenizer
    ) -> list[Message]:
        """Whole messages within the budget, in the order in which they were said."""
        if (ranked := self._rank(sources, query)) is None:
            return []
        kept: dict[_Unit, list[Message]] = {}
        room, left = budget, budget
        while room:
            runs = self._read(sources, _choose(ranked, ranked.opens, ranked.facts["sent"], room, 0))
            found = [(unit, group) for unit, run in runs.items() for group in groups(run, tokenizer)]
            for unit, group in found:
                if unit not in kept and group.tokens <= left:
                    left -= group.tokens
                    stored = [item.message for item in runs[unit]]
                    kept[unit] = stored if list(map(sendable, stored)) == group.messages else group.messages
            # The index counts with o200k. By another tokenizer its choice may not fit: try a smaller.
            room = room * 2 // 3 if left > budget // 4 and any(unit not in kept for unit, _ in found) else 0
        return [message for unit in sorted(kept) for message in kept[unit]]

    def quotation(
        self, sources: Sequence[Source], query: Query, room: int, tokenizer: Tokenizer
    ) -> tuple[Part, list[tuple[SessionInfo, int]]]:
        """The same as one dated quotation, and the messages in it. Of a very long one it has only pieces."""
        if room < _FENCE + _DATE + _LEAST_TOKENS or (ranked := self._rank(sources, query)) is None:
            return Part("recalled", [], 0), []
        costs = ranked.facts["tokens"] + _LINE
        group = np.cumsum(ranked.opens) - 1
        too_long = (np.bincount(group, costs) > (room - _FENCE - _DATE) // 2)[group]
        runs = self._read(sources, _choose(ranked, ranked.opens | too_long, costs, room - _FENCE, _DATE))
        part, units = fitted("recalled", list(runs), lambda kept: _transcript(kept, runs), room, tokenizer)
        return part, [(sources[unit.source].session, unit.last) for unit in units]

    def _rank(self, sources: Sequence[Source], query: Query) -> _Ranked | None:
        indexes = [
            self.indexes.through(s.session, max((s.through, *s.also)), query.dimension) for s in sources
        ]
        visible = [source.shows(index) for source, index in zip(sources, indexes, strict=True)]
        if not any(rows.any() for rows in visible):
            return None
        rows = np.concatenate(visible)
        facts = chosen([index.facts for index in indexes], rows)
        query, signs = about_speakers(query, facts)
        match = Match(query, indexes, rows)
        origin = np.repeat(np.arange(len(sources)), [np.count_nonzero(each) for each in visible])
        signs |= signs_of(match, facts, origin)
        if match.is_unrelated and not any(signs[name].any() for name in signs.keys() & {"speaker", "month"}):
            return None
        follows = _IS_RESULT[facts["role"]] | (facts["calls"] & np.roll(facts["calls"], 1))
        opens = starts(origin) | (starts(facts["seq"]) & ~follows)
        return _Ranked(facts, origin, likelihood(signs), opens)

    def _read(self, sources: Sequence[Source], units: Sequence[_Unit]) -> dict[_Unit, list[Logged]]:
        """The text comes from the log, so a message that has just been removed is not given out."""
        found: dict[tuple[int, int], Logged] = {}
        for source, first, last in _stretches(units):
            session = sources[source].session
            rows = self._store.read(session.key, after=first - 1, before=last + 1, as_of=session)
            found |= {(source, item.seq): item for item in logged(rows)}
        return {
            unit: [
                found[unit.source, seq]
                for seq in range(unit.first, unit.last + 1)
                if (unit.source, seq) in found
            ]
            for unit in units
            if (unit.source, unit.first) in found
        }


def _choose(
    ranked: _Ranked, opens: NDArray[np.bool_], costs: NDArray[np.int32], room: int, per_day: int
) -> list[_Unit]:
    """The best units that fit, best first. A unit runs from one place where `opens` is set to the next."""
    facts, firsts = ranked.facts, np.flatnonzero(opens)
    sizes = np.add.reduceat(costs, firsts)
    scores = np.where(sizes <= room, np.maximum.reduceat(ranked.scores, firsts), -np.inf)
    # Scores are log odds. The likeliest go in whatever they cost, and the rest by their odds per token.
    surest = best(scores, _SUREST)
    scores -= np.log(np.maximum(sizes, _LEAST_TOKENS), dtype=np.float32)
    scores[surest] = scores.max(initial=0) + np.arange(len(surest), 0, -1)
    top = best(scores, room // _LEAST_TOKENS + 1)
    rows, ends = firsts[top], np.append(firsts[1:], len(opens))[top]
    whole = ranked.opens[rows] & np.append(ranked.opens, True)[ends]
    units, days = [], set()
    for row, end, size, is_whole, day in zip(
        *(column.tolist() for column in (rows, ends, sizes[top], whole, facts["at"][rows] // _DAY)),
        strict=True,
    ):
        if (cost := size + per_day * (day not in days)) <= room:
            room -= cost
            days.add(day)
            seq, _, start, stop = facts[row].item()[:4]
            span = () if is_whole else (start, stop)
            units.append(_Unit(int(ranked.sources[row]), seq, span, int(facts["seq"][end - 1])))
    return units


def _stretches(units: Sequence[_Unit]) -> Iterator[tuple[int, int, int]]:
    for source, members in groupby(sorted(units), key=lambda unit: unit.source):
        head, *rest = members
        first, last = head.first, head.last
        for unit in rest:
            if unit.first > last + _GAP:
                yield source, first, last
                first = unit.first
            last = unit.last
        yield source, first, last


def _transcript(units: Sequence[_Unit], runs: dict[_Unit, list[Logged]]) -> Message:
    lines, day = [], None
    for unit in sorted(units):
        for item in runs[unit]:
            if day != (day := item.at // _DAY):
                lines.append(f"[{(_EPOCH + timedelta(days=day)).date()}]")
            text = transcript_text(item.message)
            if unit.span:
                start, end = unit.span
                text = "[…] " * bool(start) + text[start:end] + " […]" * bool(text[end:].strip())
            lines.append(f"{item.message.get('name') or item.message['role']}: {text}")
    return quoted(LABEL, "\n".join(lines))


def fitted(
    name: str, items: list[T], render: Callable[[list[T]], Message], room: int, tokenizer: Tokenizer
) -> tuple[Part, list[T]]:
    """One message of as many items as fit, by its real count. The last are dropped first."""
    while items:
        message = render(items)
        if (tokens := tokenizer.message(message)) <= room:
            return Part(name, [message], tokens), items
        items = items[: min(len(items) - 1, max(len(items) * room // tokens, 1))]
    return Part(name, [], 0), []
