"""Which group of stored questions a new one seems to belong to, and how clearly. Nothing here does I/O."""

import math
import re
import zlib
from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numkong
import numpy as np
from numpy.typing import NDArray

from hafiza.cache.verifier import Reading, Verdict, compare, echo_conflict, read
from hafiza.core.json import to_bytes
from hafiza.stores.protocols.cache import StoredAnswer
from hafiza.stores.protocols.evidence import Member
from hafiza.text.fold import fold

NEIGHBOURS = 48

_WORD = re.compile(r"\w+")
_TRIGRAM_BYTES = 128
# The share of similarity that comes from spelling, which holds up in dialects where embeddings do not.
_SPELLING = 0.45
_RIDGE = 0.3
_VOTE_FALLOFF = 0.05
_TRIED = 12
# A word that this share of a group's questions have is part of what they ask.
_CORE = 0.6


class Features(NamedTuple):
    """What the neighbourhood says for a group. Each is of the order of one."""

    constant: float
    support: float
    rival_support: float
    vote: float
    meaning: float
    spelling: float
    margin: float
    spelling_margin: float
    size: float
    length: float
    unseen: float
    unseen_share: float
    rivals_words: float
    strongest_pull: float
    mean_pull: float
    missing_core: float


class Neighbour(NamedTuple):
    offer: StoredAnswer
    member: Member
    terms: Sequence[int]
    spelling: float
    nearness: float


@dataclass(frozen=True, slots=True)
class Proposal:
    groups: list[list[Neighbour]]
    """The likeliest first, and in each the nearest first. The first group's answer is the one proposed."""
    supports: list[float]
    features: Features
    verdict: Verdict
    """On the first member of the first group, which is the nearest that no guard refuses, if any is."""
    substitutes: bool
    """Whether a word that the group has not seen stands in place of one that most of its questions have."""

    @property
    def chosen(self) -> Neighbour:
        return self.groups[0][0]

    @property
    def doubt(self) -> int:
        return max(one.member.doubt for one in self.groups[0])


def hashed(term: str) -> int:
    return zlib.crc32(to_bytes(term))


def cosines(rows: NDArray[np.int8]) -> NDArray[np.float32]:
    """Between each two rows. NumPy's product would wake its threads, which then spin for far longer."""
    dots = np.asarray(numkong.cdist(rows, rows, metric="dot", out_dtype="float32"))
    lengths = np.sqrt(np.maximum(dots.diagonal(), 1))
    return np.asarray(dots / lengths / lengths[:, None])


def question_sketch(question: str, vector: NDArray[np.float32]) -> bytes:
    """Letter triples as bits, the vector as int8, and hashed terms: a lookup need not read 48 questions."""
    bits = 0
    for word in _WORD.findall(fold(question)):
        padded = f" {word} "
        for start in range(len(word)):
            bits |= 1 << zlib.crc32(padded[start : start + 3].encode()) % (_TRIGRAM_BYTES * 8)
    codes = np.rint(vector * (127 / np.abs(vector).max())).astype(np.int8)
    terms = array("I", sorted(map(hashed, read(question).terms)))
    return bits.to_bytes(_TRIGRAM_BYTES) + bytes(codes) + terms.tobytes()


def propose(
    question: str, sketch: bytes, width: int, offers: Sequence[StoredAnswer], members: Mapping[str, Member]
) -> Proposal | None:
    """None if no offer has a group yet."""
    known = [(offer, members[offer.id]) for offer in offers if offer.id in members]
    if not known:
        return None
    fixed = _TRIGRAM_BYTES + width
    spellings, shares = _weighed([*(member.question_sketch for _, member in known), sketch], fixed)
    neighbours = [
        Neighbour(
            offer,
            member,
            array("I", member.question_sketch[fixed:]),
            spelling,
            (1 - _SPELLING) * offer.similarity + _SPELLING * spelling,
        )
        for (offer, member), spelling in zip(known, spellings, strict=True)
    ]
    by_group: dict[str, list[Neighbour]] = {}
    support: dict[str, float] = {}
    for one, share in sorted(zip(neighbours, shares, strict=True), key=lambda pair: -pair[0].nearness):
        by_group.setdefault(one.member.group, []).append(one)
        support[one.member.group] = support.get(one.member.group, 0) + share
    ranked = sorted(by_group, key=lambda group: -support[group])
    groups, supports = [by_group[group] for group in ranked], [support[group] for group in ranked]
    verdict = _put_servable_first(question, groups[0])
    features = _features(array("I", sketch[fixed:]), groups, supports)
    return Proposal(
        groups, supports, features, verdict, bool(features.unseen) and features.missing_core >= _CORE
    )


def opposition(question: str, proposal: Proposal) -> Verdict | None:
    """A member's conflict with "disable" bars its whole group, also those that say "set up" for "enable"."""
    asked, covered = read(question), set[int]()
    for one in proposal.groups[0]:
        if not covered.issuperset(one.terms):
            covered.update(one.terms)
            if (verdict := compare(asked, read(one.offer.question))).rule == "opposite":
                return verdict
    return None


def checked(question: str, asked: Reading, offer: StoredAnswer, servable: str) -> Verdict:
    """The verifier's verdict, and if that is `servable` or better, the echo guard's."""
    verdict = compare(asked, read(offer.question))
    if verdict.kind in ("same", servable) and (echo := echo_conflict(question, offer.question, offer.answer)):
        return Verdict("conflict", "echo", echo)
    return verdict


def _weighed(sketches: list[bytes], fixed: int) -> tuple[list[float], list[float]]:
    """The last question's likeness in spelling to each other, and each one's share in explaining it.

    The shares are those of kernel ridge regression. Unlike votes, they count near-duplicates once.
    """
    rows = np.frombuffer(b"".join(sketch[:fixed] for sketch in sketches), np.uint8).reshape(-1, fixed)
    spelling = cosines(np.unpackbits(rows[:, :_TRIGRAM_BYTES], axis=1).view(np.int8))
    kernel = ((spelling + cosines(rows[:, _TRIGRAM_BYTES:].astype(np.int8))) / 2) ** 2
    kernel.flat[:: len(rows) + 1] += _RIDGE
    return spelling[-1, :-1].tolist(), np.linalg.solve(kernel[:-1, :-1], kernel[-1, :-1]).tolist()


def _put_servable_first(question: str, group: list[Neighbour]) -> Verdict:
    asked = read(question)
    refusals = []
    for at, one in enumerate(group[:_TRIED]):
        verdict = checked(question, asked, one.offer, "open")
        if verdict.kind != "conflict":
            group.insert(0, group.pop(at))
            return verdict
        refusals.append(verdict)
    return refusals[0]


def _features(terms: Sequence[int], groups: list[list[Neighbour]], supports: list[float]) -> Features:
    own, rivals = groups[0], list(chain.from_iterable(groups[1:]))
    chosen, nearest = own[0], max(one.nearness for one in own)
    seen = Counter(chain.from_iterable(one.terms for one in own))
    elsewhere = Counter(chain.from_iterable(one.terms for one in rivals))
    unseen = [term for term in terms if term not in seen]
    pulls = [
        math.log((elsewhere[term] + 0.3) / (seen[term] + 0.3)) / 3
        for term in terms
        if term in seen or term in elsewhere
    ] or [0]

    def vote(voters: list[Neighbour]) -> float:
        return 0.02 + sum(math.exp((one.nearness - nearest) / _VOTE_FALLOFF) for one in voters)

    # Where there is no rival, one may lie just past the last neighbour.
    rival = max((one.nearness for one in rivals), default=min(one.nearness for one in own) - 0.03)
    return Features(
        constant=1,
        support=supports[0] * 3,
        rival_support=max(supports[1:], default=0) * 3,
        vote=math.log(vote(own) / vote(rivals)) / 3,
        meaning=(chosen.offer.similarity - 0.85) * 6,
        spelling=(chosen.spelling - 0.5) * 4,
        margin=(nearest - rival) * 6,
        spelling_margin=(
            max(one.spelling for one in own) - max((one.spelling for one in rivals), default=0.2)
        )
        * 4,
        size=math.log(len(own) / 8),
        length=math.log((1 + len(terms)) / 5) * 2,
        unseen=bool(unseen),
        unseen_share=len(unseen) / (len(terms) + 1) * 4,
        rivals_words=min(sum(term in elsewhere for term in unseen), 3),
        strongest_pull=max(pulls),
        mean_pull=sum(pulls) / len(pulls) * 2,
        missing_core=max((count for term, count in seen.items() if term not in terms), default=0)
        / (len(own) + 1),
    )
