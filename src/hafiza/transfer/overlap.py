"""Which messages of a source a session already has. Nothing here reads or writes anything."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from hafiza.core.json import digest, loads
from hafiza.sessions.notes import without_notes


class Fingerprint(NamedTuple):
    """A message, small enough to hold a whole session's."""

    text: str
    at: float | None


def fingerprints(messages: Iterable[tuple[float | None, bytes]]) -> list[Fingerprint]:
    return [Fingerprint(digest(without_notes(loads(body))), at) for at, body in messages]


def texts(messages: Sequence[Fingerprint]) -> list[str]:
    return [one.text for one in messages]


def new_ones(source: Sequence[Fingerprint], held: Sequence[Fingerprint]) -> list[bool]:
    """Whether each message of the source is new. People repeat themselves, so text alone cannot say."""
    if all(one.at is not None for one in source):
        return _unmatched(source, held)
    wanted, there = texts(source), texts(held)
    remaining = iter(there)
    if wanted[:2] == there[:2] or all(text in remaining for text in wanted):
        return _unmatched(wanted, there)
    # It starts elsewhere: a later file, or a list that has been trimmed at its start.
    known = _overlap(there, wanted)
    return [index >= known for index in range(len(wanted))]


def paired(source: Iterable[Sequence[Fingerprint]], held: Iterable[Sequence[Fingerprint]]) -> dict[int, int]:
    """Chats without ids, by position: each with a held one that equals it, starts it or continues it."""
    ours, theirs = [*map(_beginnings, source)], [*map(_beginnings, held)]
    pairs = dict(_ending_in(dict(enumerate(ours)), dict(enumerate(theirs)), whole=True))
    pairs |= dict(_ending_in(_without(ours, pairs), _without(theirs, pairs.values())))
    continued_here = _ending_in(_without(theirs, pairs.values()), _without(ours, pairs))
    return pairs | {one: other for other, one in continued_here}


def _beginnings(chat: Sequence[Fingerprint]) -> list[int]:
    """A hash of each of the chat's beginnings, the whole of it first."""
    return [*accumulate(texts(chat), lambda earlier, text: hash((earlier, text)), initial=0)][:0:-1]


def _without(chats: list[list[int]], taken: Iterable[int]) -> dict[int, list[int]]:
    return {position: chats[position] for position in sorted(set(range(len(chats))) - set(taken))}


def _ending_in(
    longer: dict[int, list[int]], shorter: dict[int, list[int]], *, whole: bool = False
) -> Iterator[tuple[int, int]]:
    """Pair each of `longer` with one of `shorter` that it starts with, the longest there is."""
    waiting = defaultdict[int, deque[int]](deque)
    for position, beginnings in shorter.items():
        waiting[beginnings[0] if beginnings else 0].append(position)
    for position, beginnings in longer.items():
        if found := next(filter(None, map(waiting.get, beginnings[:1] if whole else beginnings)), None):
            yield position, found.popleft()


def _unmatched(source: Sequence[object], held: Sequence[object]) -> list[bool]:
    left, new = Counter(held), []
    for item in source:
        left[item] -= 1
        new.append(left[item] < 0)
    return new


def _overlap(first: Sequence[str], second: Sequence[str]) -> int:
    """The length of the longest end of `first` that `second` starts with."""
    for start in range(max(len(first) - len(second), 0), len(first)):
        if all(first[index] == second[index - start] for index in range(start, len(first))):
            return len(first) - start
    return 0
