"""Finding a fresh answer's group by asking a judge, who is sometimes wrong. The judge does the I/O."""

from collections.abc import Callable

from hafiza.cache.evidence.finding import Finding
from hafiza.cache.evidence.neighbourhood import Neighbour, Proposal
from hafiza.stores.protocols.cache import StoredAnswer

# "Different" above this score is a surprise, and so is "same" below it.
_LIKELY = 2.0
_HOPELESS = -3.5
_GROUPS_TRIED = 4
_LEAST_SUPPORT = 0.05
# Calls that are kept for the proposed group, and not spent on the others.
_RESERVE = 6
_MOST_LINKS = 3


class NoVerdict(Exception):
    """The judge failed, or may not be called again."""


class Inquiry:
    """`ask(one, other)` tells whether the second's answer serves the first's question as its own does.

    A `steady` judge has seldom contradicted itself, so fewer of its verdicts are confirmed.
    """

    def __init__(
        self,
        fresh: StoredAnswer,
        ask: Callable[[StoredAnswer, StoredAnswer], bool],
        allowance: int,
        *,
        steady: bool,
    ) -> None:
        self._fresh = fresh
        self._ask = ask
        self._allowance = allowance
        self._steady = steady
        self._shown: set[str] = set()
        self.calls = 0
        self.confirmations: list[bool] = []
        """Whether each verdict that was asked for again held."""
        self.finding = Finding()

    def run(self, proposal: Proposal, score: float) -> None:
        """Fill in `finding`. What was settled before a `NoVerdict` stands."""
        if score < _HOPELESS:
            return
        first, *others = proposal.groups[:_GROUPS_TRIED]
        home = None
        if self._settle_proposed(first, score):
            home, self.finding.group = first, first[0].member.group
        if self.finding.moved:
            return
        for group, support in zip(others, proposal.supports[1:], strict=False):
            if support < _LEAST_SUPPORT or (home and self._allowance - self.calls < _RESERVE):
                return
            if not self._agrees(group[0]):
                if home:
                    return
            elif home is None:
                if self._steady or self._confirmed(group, True):
                    home, self.finding.group = group, group[0].member.group
            elif self._linked(home, group):
                self.finding.unite(home, group)
                return

    def _settle_proposed(self, group: list[Neighbour], score: float) -> bool:
        """Settle whether the proposed answer was right. Returns whether its group shares the fresh one."""
        finding, chosen = self.finding, group[0]
        agrees = self._agrees(chosen)
        if agrees == (score > _LIKELY) or (agrees and self._steady) or self._confirmed(group, agrees):
            finding.right = agrees
            return agrees
        if len(group) == 1:
            finding.right = False
            return False
        if self._verdict(group[1].offer, chosen.offer):
            # The two members agree with each other, so one of the verdicts on them was mistaken.
            finding.right = self._agrees(group[2]) if len(group) > 2 else score > 0
            return finding.right
        finding.right = agrees
        finding.expel(chosen)
        if agrees:
            finding.group = finding.moved[chosen.offer.id]
        return not agrees

    def _confirmed(self, group: list[Neighbour], verdict: bool) -> bool:
        self.confirmations.append(self._agrees(group[min(1, len(group) - 1)]) == verdict)
        return self.confirmations[-1]

    def _linked(self, home: list[Neighbour], other: list[Neighbour]) -> bool:
        """The more members would move, the more pairs must agree."""
        pairs = min(min(len(home), len(other)) // 2 + (not self._steady), _MOST_LINKS)
        return all(
            self._verdict(
                home[-1 - at * len(home) // pairs].offer, other[-1 - at * len(other) // pairs].offer
            )
            for at in range(pairs)
        )

    def _agrees(self, one: Neighbour) -> bool:
        # A judge shown the same pair again repeats its mistake, so the second time it is turned round.
        if one.offer.answer in self._shown:
            return self._verdict(one.offer, self._fresh)
        self._shown.add(one.offer.answer)
        return self._verdict(self._fresh, one.offer)

    def _verdict(self, one: StoredAnswer, other: StoredAnswer) -> bool:
        if self.calls >= self._allowance:
            raise NoVerdict
        self.calls += 1
        return self._ask(one, other)
