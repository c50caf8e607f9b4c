"""Finding a fresh answer's group by asking a judge, who costs money and is sometimes wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hafiza.cache.evidence.questions import Link, Question
from hafiza.cache.evidence.ranking import Candidate

# "Different" above this chance is a surprise, and "same" below it may be one.
_LIKELY = 0.85
_GROUPS_TRIED = 4
# A second group with this much more than the least support may be the same one under another name.
_TWIN_SUPPORT = 0.05
_MOST_LINKS = 2


class NoVerdict(Exception):
    """The judge failed, or may not be called again."""


@dataclass(slots=True)
class Placement:
    """What comparing a fresh answer with those of nearby groups showed."""

    group: str | None = None
    """The group that shares the fresh answer."""
    compared: Question | None = None
    """The member that spoke for the proposed group, once the outcome is known."""
    agreed: bool = False
    differs: list[str] = field(default_factory=list)
    moved: dict[str, str] = field(default_factory=dict)
    links: tuple[Link, ...] = ()
    confirmations: list[bool] = field(default_factory=list)
    """Whether each verdict that was asked for again held."""

    def unite(self, one: Candidate, other: Candidate) -> None:
        few, many = sorted((other.group, one.group), key=lambda group: len(group.questions))
        self.group = many.id
        self.moved |= {member.id: many.id for member in few.questions}

    def expel(self, stray: Question) -> None:
        # Its own id may name the group that it leaves.
        self.moved[stray.id] = stray.id[::-1]


@dataclass(slots=True)
class Inquiry:
    fresh: Question
    ask: Callable[[Question, Question], bool]
    """Whether the second's answer serves the first's question as its own does."""
    speakers: Callable[[Candidate], Sequence[Question]]
    """The members with which to compare an answer, the one that would be served first."""
    steady: bool
    """Whether the judge has seldom contradicted itself, so that fewer verdicts need confirming."""
    least_support: float
    """A group with less is too seldom the right one to be worth a call."""
    placement: Placement = field(default_factory=Placement)

    def run(self, candidates: Sequence[Candidate], chance: float) -> None:
        """Fill in `placement`. What was settled before a `NoVerdict` stands."""
        placement = self.placement
        for rank, candidate in enumerate(candidates[:_GROUPS_TRIED]):
            if candidate.support < self.least_support:
                return
            speakers = self.speakers(candidate)
            agrees = self._agrees(speakers, 0 if rank else chance)
            if not rank:
                placement.compared, placement.agreed = speakers[0], agrees and not placement.moved
            if agrees:
                placement.group = candidate.group.id
                self._seek_twin(candidate, candidates[rank + 1 :])
                return
            placement.differs.append(speakers[0].id)

    def _agrees(self, speakers: Sequence[Question], chance: float) -> bool:
        first, *others = speakers
        verdict = self.ask(self.fresh, first)
        if verdict == (chance > _LIKELY or (verdict and self.steady)):
            return verdict
        # A judge shown the same pair again repeats its mistake, so failing another it is turned round.
        second = self.ask(self.fresh, others[0]) if others else self.ask(first, self.fresh)
        if second != verdict and others and not self.ask(others[0], first):
            if second:
                self.placement.expel(first)
            return second
        self.placement.confirmations.append(second == verdict)
        return verdict if second == verdict else self.ask(self.fresh, others[1]) if others[1:] else False

    def _seek_twin(self, home: Candidate, rivals: Sequence[Candidate]) -> None:
        """A question that is not matched starts a group of its own, which later joins the right one."""
        for rival in rivals:
            if rival.support < self.least_support + _TWIN_SUPPORT or self.placement.moved:
                return
            if home.group.differs[rival.group.id] >= (1 if self.steady else 2):
                continue
            theirs, ours = self.speakers(rival), self.speakers(home)
            # One vague answer can agree with two groups. The more members would move, the more pairs must.
            links = min(len(theirs), len(ours), _MOST_LINKS + self.steady) - self.steady
            pairs = [(self.fresh, theirs[0]), *((ours[-1 - at], theirs[-1 - at]) for at in range(links))]
            if all(self.ask(*pair) for pair in pairs):
                self.placement.unite(home, rival)
            else:
                self.placement.differs.append(theirs[0].id)
            return
