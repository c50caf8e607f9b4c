"""Bringing back the older messages that bear on a question."""

import time
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hafiza.context.facts.forgetting import GAP, message_with_gaps, with_gaps
from hafiza.context.recall.dates import dated_label, day_of
from hafiza.context.recall.following import Indexes
from hafiza.context.recall.ranking import ranked_rows
from hafiza.context.recall.search import Recalled, Search
from hafiza.core.messages import INSTRUCTING_ROLES, RESULT_ROLES, ROLES, Message, sendable, transcript_text
from hafiza.search.indexer import SearchQuery
from hafiza.search.ranking import best, starts
from hafiza.sessions.budget import Part, fitted
from hafiza.sessions.groups import Logged, groups
from hafiza.sessions.template import quoted
from hafiza.stores.protocols.sessions import SessionInfo, SessionStore
from hafiza.text.tokens import Tokenizer

LABEL = "earlier messages"

_IS_RESULT = np.isin(ROLES, RESULT_ROLES)
_IS_SHOWN = ~np.isin(ROLES, INSTRUCTING_ROLES)
_DAY = 86400
# What a quoted message, a date and the fence add, in tokens.
_LINE, _DATE, _FENCE = 2, 8, 32
_LEAST_TOKENS = 8
_SUREST = 2
# Each session costs a read, and what lies beyond the best few dozen is only filling.
_MOST_SESSIONS = 32
# Wanted messages with no more than this many between them are read together.
_GAP = 6


class _Unit(NamedTuple):
    """A message with its tool results, or with `span` a piece of a message. `slot` stands for its session."""

    slot: int
    first: int
    span: tuple[int, ...]
    last: int


class _Ranked(NamedTuple):
    """For each piece: its cues, its session's slot, its score, and whether a tool-call group begins at it."""

    uids: Sequence[int]
    cues: NDArray[np.void]
    slots: NDArray[np.int32]
    scores: NDArray[np.float32]
    opens: NDArray[np.bool_]


_Runs = dict[_Unit, list[Logged]]


class Recall:
    def __init__(self, store: SessionStore, indexes: Indexes) -> None:
        self._store = store
        self.indexes = indexes

    def messages(
        self, search: Search, query: SearchQuery, budget: int, tokenizer: Tokenizer
    ) -> list[Recalled]:
        """Whole messages within the budget, in the order in which they were said."""
        if (ranked := self._rank(search, query)) is None:
            return []
        kept: _Runs = {}
        room, left = budget, budget
        while room:
            runs = self._read(search, ranked, _choose(ranked, ranked.opens, ranked.cues["sent"], room, 0))
            runs = {unit: [_shown(item) for item in run] for unit, run in runs.items()}
            found = [(unit, group) for unit, run in runs.items() for group in groups(run, tokenizer)]
            for unit, group in found:
                if unit not in kept and group.tokens <= left:
                    left -= group.tokens
                    run = runs[unit]
                    is_intact = [sendable(item.message) for item in run] == group.messages
                    kept[unit] = run if is_intact else [run[0]._replace(message=m) for m in group.messages]
            # The index counts with o200k. By another tokenizer its choice may not fit: try a smaller.
            room = room * 2 // 3 if left > budget // 4 and any(unit not in kept for unit, _ in found) else 0
        return _recalled(search, ranked, _in_order(list(kept), kept), kept)

    def quotation(
        self, search: Search, query: SearchQuery, room: int, tokenizer: Tokenizer
    ) -> tuple[Part, list[Recalled]]:
        """The same as one dated quotation, and the messages in it. Of a very long one it has only pieces."""
        if room < _FENCE + _DATE + _LEAST_TOKENS or (ranked := self._rank(search, query)) is None:
            return Part("recalled", [], 0), []
        costs = ranked.cues["tokens"] + _LINE
        group = np.cumsum(ranked.opens) - 1
        too_long = (np.bincount(group, costs) > (room - _FENCE - _DATE) // 2)[group]
        runs = self._read(
            search, ranked, _choose(ranked, ranked.opens | too_long, costs, room - _FENCE, _DATE)
        )
        part, units = fitted("recalled", list(runs), lambda kept: _transcript(kept, runs), room, tokenizer)
        return part, _recalled(search, ranked, units, runs)

    def _rank(self, search: Search, query: SearchQuery) -> _Ranked | None:
        session = search.session
        only = {session.uid: max((search.through, *search.also))} if session else {}
        index = self.indexes.current(search.target, search.listing, search.hider, query.dimension, only)
        cues = index.index.facts
        visible = index.index.live & _IS_SHOWN[cues["role"]]
        if session and (place := index.places.get(session.uid)):
            rows = np.flatnonzero(index.slots == place.slot)
            seqs = cues["seq"][rows]
            visible[rows[(seqs > search.through) & ~np.isin(seqs, search.also)]] = False
        if not visible.any() or (found := ranked_rows(query, index, visible, time.time())) is None:
            return None
        cues, slots, scores = found
        follows = _IS_RESULT[cues["role"]] | (cues["calls"] & np.roll(cues["calls"], 1))
        return _Ranked(index.uids, cues, slots, scores, starts(slots) | (starts(cues["seq"]) & ~follows))

    def _read(self, search: Search, ranked: _Ranked, units: Sequence[_Unit]) -> _Runs:
        """The text comes from the log, so a message that has just been removed is not given out."""
        found: dict[tuple[int, int], Logged] = {}
        for slot, first, last in _stretches(units):
            log = search.hider.read(self._store, _session(search, ranked, slot), first - 1, last + 1)
            found |= {(slot, item.seq): item for item in log}
        return {
            unit: [
                found[unit.slot, seq] for seq in range(unit.first, unit.last + 1) if (unit.slot, seq) in found
            ]
            for unit in units
            if (unit.slot, unit.first) in found
        }


def _session(search: Search, ranked: _Ranked, slot: int) -> SessionInfo:
    return search.listing[ranked.uids[slot]]


def _shown(item: Logged) -> Logged:
    return item._replace(message=message_with_gaps(item.message))


def _recalled(search: Search, ranked: _Ranked, units: Sequence[_Unit], runs: _Runs) -> list[Recalled]:
    return [Recalled(_session(search, ranked, unit.slot).id, *item) for unit in units for item in runs[unit]]


def _choose(
    ranked: _Ranked, opens: NDArray[np.bool_], costs: NDArray[np.int32], room: int, per_day: int
) -> list[_Unit]:
    """The best units that fit, best first. A unit runs from one place where `opens` is set to the next."""
    cues, firsts = ranked.cues, np.flatnonzero(opens)
    sizes = np.add.reduceat(costs, firsts)
    scores = np.where(sizes <= room, np.maximum.reduceat(ranked.scores, firsts), -np.inf)
    # Scores are log odds. The likeliest go in whatever they cost, and the rest by their odds per token.
    surest = best(scores, _SUREST)
    scores -= np.log(np.maximum(sizes, _LEAST_TOKENS), dtype=np.float32)
    scores[surest] = scores.max(initial=0) + np.arange(len(surest), 0, -1)
    top = best(scores, room // _LEAST_TOKENS + 1)
    rows, ends = firsts[top], np.append(firsts[1:], len(opens))[top]
    whole = ranked.opens[rows] & np.append(ranked.opens, True)[ends]
    units, days, sessions = [], set(), set[int]()
    columns = rows, ends, sizes[top], whole, cues["at"][rows] // _DAY, ranked.slots[rows]
    for row, end, size, is_whole, day, slot in zip(*(column.tolist() for column in columns), strict=True):
        cost = size + per_day * (day not in days)
        if cost <= room and (slot in sessions or len(sessions) < _MOST_SESSIONS):
            room -= cost
            days.add(day)
            sessions.add(slot)
            seq, _, start, stop = cues[row].item()[:4]
            units.append(_Unit(slot, seq, () if is_whole else (start, stop), int(cues["seq"][end - 1])))
    return units


def _stretches(units: Sequence[_Unit]) -> Iterator[tuple[int, int, int]]:
    for slot, members in groupby(sorted(units), key=lambda unit: unit.slot):
        head, *rest = members
        first, last = head.first, head.last
        for unit in rest:
            if unit.first > last + _GAP:
                yield slot, first, last
                first = unit.first
            last = unit.last
        yield slot, first, last


def _in_order(units: Sequence[_Unit], runs: _Runs) -> list[_Unit]:
    """Sessions by the first of their messages here, and the messages of each as they were said."""
    began: dict[int, float] = {}
    for unit in sorted(units):
        began.setdefault(unit.slot, runs[unit][0].at)
    return sorted(units, key=lambda unit: (began[unit.slot], unit))


def _transcript(units: Sequence[_Unit], runs: _Runs) -> Message:
    lines, day = [], None
    for unit in _in_order(units, runs):
        for item in runs[unit]:
            if day != (day := item.at // _DAY):
                lines.append(f"[{day_of(item.at)}]")
            text = transcript_text(item.message)
            if unit.span:
                start, end = unit.span
                text = f"{GAP} " * bool(start) + text[start:end] + f" {GAP}" * bool(text[end:].strip())
            lines.append(f"{item.message.get('name') or item.message['role']}: {with_gaps(text)}")
    return quoted(dated_label(LABEL), "\n".join(lines))
