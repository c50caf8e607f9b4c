"""What a replay found."""

from dataclasses import dataclass, field

from hafiza.charts import percent

_SCOPES_DESCRIBED = 3


@dataclass(frozen=True, slots=True)
class Example:
    asked: str
    stored: str
    similarity: float
    reason: str
    answer: str
    """The stored one."""
    rule: str | None = None
    """The one that refused."""


@dataclass(slots=True)
class Savings:
    hits: int = 0
    exact_hits: int = 0
    tokens: int = 0
    wrong: int = 0
    """Hits with another label than their request or, in a log without labels, an unlike answer."""
    unchecked: int = 0
    """Hits that lack a label, in a log that has some."""
    judge_calls: int = 0
    background_calls: int = 0
    held_back: int = 0
    """Hits that went to the model instead, as an audit or a check."""
    money: float | None = None
    """Less what judge and background calls cost. None without prices."""
    hit_rates: list[float] = field(default_factory=list)
    """The share of requests served so far, less wrong hits, at each of the report's `checkpoints`."""
    wrong_examples: list[Example] = field(default_factory=list)

    @property
    def calls(self) -> int:
        return self.hits - self.judge_calls - self.background_calls


@dataclass(slots=True)
class Report:
    threshold: float
    ttl: float | None = None
    """Seconds after which answers expired, if the log has times."""
    requests: int = 0
    tokens: int = 0
    follow_ups: int = 0
    money: float | None = None
    """What the log's calls cost. None without prices."""
    unpriced: list[str] = field(default_factory=list)
    users: int = 0
    sessions: int = 0
    """The users, and the sessions without one, that were kept apart."""
    asked_by_others: int = 0
    """Their misses that were close to a question of someone else's."""
    approved_hits: int = 0
    differed: dict[str, int] = field(default_factory=dict)
    learning: list[str] = field(default_factory=list)
    labelled: bool = True
    hafiza: Savings = field(default_factory=Savings)
    fixed_threshold: Savings = field(default_factory=Savings)
    checkpoints: list[int] = field(default_factory=list)
    near_misses: dict[str, int] = field(default_factory=dict)
    hits: list[Example] = field(default_factory=list)
    refusals: list[Example] = field(default_factory=list)

    @property
    def names(self) -> tuple[str, str]:
        return "Hafiza", f"Threshold {self.threshold:g}"

    @property
    def wrong_name(self) -> str:
        return "Wrong hits" if self.labelled else "Doubtful hits"

    def rows(self) -> list[tuple[str, ...]]:
        """The comparison: a name, then a figure for each cache."""
        ours, _ = both = self.hafiza, self.fixed_threshold
        rows = [
            ("Model calls saved", *(_of(one.calls, self.requests) for one in both)),
            ("Exact hits", *(f"{one.exact_hits:,}" for one in both)),
            ("Hits on a rewording", *(f"{one.hits - one.exact_hits:,}" for one in both)),
        ]
        only_ours = {
            "Hits on approved answers": self.approved_hits,
            "Judge calls spent": ours.judge_calls,
            "Background calls spent": ours.background_calls,
            "Audits and checks": ours.held_back,
        }
        rows += [(name, f"{count:,}", "0") for name, count in only_ours.items() if count]
        rows.append(("Tokens saved", *(_of(one.tokens, self.tokens) for one in both)))
        if self.money is not None:
            rows.append(("Money saved, net", *(amount(one.money or 0) for one in both)))
        return [*rows, (self.wrong_name, *(_of(one.wrong, one.hits - one.unchecked) for one in both))]

    def why_little(self) -> str | None:
        """If sharing could more than double the hits."""
        if self.asked_by_others <= self.hafiza.hits:
            return None
        return (
            f"Little is saved because {self._askers} share no answers: {self.asked_by_others:,} of the"
            " misses were close to a question that another had asked. If they may share, as at a help desk,"
            " replay with --shared."
        )

    @property
    def _askers(self) -> str:
        counts = {"user": self.users, "session": self.sessions}
        return "the " + " and ".join(f"{n:,} {noun}{'s' * (n > 1)}" for noun, n in counts.items() if n)

    def examples(self) -> list[tuple[str, list[Example]]]:
        wrong = self.wrong_name
        groups = [
            ("Rewordings that Hafiza served", self.hits),
            ("Similar questions that Hafiza refused", self.refusals),
            (f"{wrong} of Hafiza", self.hafiza.wrong_examples),
            (f"{wrong} of the threshold", self.fixed_threshold.wrong_examples),
        ]
        return [group for group in groups if group[1]]

    def notes(self) -> list[str]:
        notes = [
            "A hit is wrong when the two questions have different labels. Neither cache saw the labels."
            if self.labelled
            else "A hit is doubtful when its answer shares little with the logged one, or has other"
            " numbers. That is only a hint: a label column gives a true count."
        ]
        if unchecked := self.hafiza.unchecked:
            notes.append(
                f"{unchecked:,} of Hafiza's hits lack a label, and count as neither right nor wrong."
            )
        if self.follow_ups:
            notes.append(
                f"{self.follow_ups:,} of the questions follow earlier turns. Hafiza serves those that stand"
                " alone, on evidence; the threshold, only after the same turns. --standalone drops the turns."
            )
        if self.hafiza.background_calls:
            notes.append(
                "A background call asks for an answer without personal context. The logged answer stood in"
                " for it, so a real model may give fewer hits."
            )
        if self.users + self.sessions > 1 and not self.why_little():
            notes.append(
                f"No answer is shared among {self._askers}. With --shared they are, as at a help desk."
            )
        if self.differed:
            parts = ", ".join(f"{part} ({count:,})" for part, count in self.differed.items())
            notes.append(f"Where a repeated question missed, what differed was: {parts}.")
        notes += self.learning[:_SCOPES_DESCRIBED]
        if self.unpriced:
            notes.append(
                f"The money leaves out the models that have no price: {', '.join(self.unpriced[:10])}."
            )
        notes.append(
            f"Answers expired after {self.ttl / 3600:g} hours of the log's time; --cache-ttl sets that."
            if self.ttl
            else "The log does not give a time for every message, so nothing expired."
        )
        return notes


def amount(money: float) -> str:
    return f"{money:,.{2 if abs(money) >= 1 else 4}f}"


def _of(part: int, whole: int) -> str:
    return f"{part:,} ({percent(part / (whole or 1))})"
