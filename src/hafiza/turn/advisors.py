"""Running the application's advisors, which may change a turn's messages and its answer."""

from collections.abc import Callable, Sequence
from copy import deepcopy

from hafiza.core.json import digest
from hafiza.core.messages import Message, encode, sendable
from hafiza.errors import InvalidInput, SettingsError
from hafiza.protocols.items import ITEM
from hafiza.protocols.reasoning import NATIVE_FIELDS
from hafiza.sessions.alignment import signature
from hafiza.sessions.notes import with_notes
from hafiza.turn.state import Advisor, Turn


class Advisors:
    def __init__(self, advisors: Sequence[Advisor]) -> None:
        for advisor in advisors:
            if not hasattr(advisor, "before") and not hasattr(advisor, "after"):
                raise SettingsError(
                    f"an advisor needs a before(turn) or an after(turn) method: {advisor!r:.60}"
                )
        self._before = [advisor.before for advisor in advisors if hasattr(advisor, "before")]
        self._after = [advisor.after for advisor in advisors if hasattr(advisor, "after")]

    def __bool__(self) -> bool:
        return bool(self._before or self._after)

    def before(self, turn: Turn) -> None:
        if self._before and turn.messages:
            _run(self._before, turn)
            if not turn.messages:
                raise InvalidInput("an advisor has left the turn with no message")

    def after(self, turn: Turn) -> None:
        if self._after:
            was = _marks(turn.answer.message)
            _run(self._after, turn)
            if _forget_original(turn.answer.message, was[0]):
                turn.answer_sent_as = was[1]


def _run(steps: Sequence[Callable[[Turn], None]], turn: Turn) -> None:
    """A changed message notes what it was sent as, so that it is known when a client sends it again."""
    turn.messages = deepcopy(turn.messages)  # advisors edit in place, and these are the caller's
    given = list(turn.messages)
    marks = {id(message): _marks(message) for message in given}
    for step in steps:
        step(turn)
    for place, message in enumerate(turn.messages):
        encode(message)
        replaced = given[place] if len(given) == len(turn.messages) else None
        if (was := marks.get(id(message)) or marks.get(id(replaced))) and _forget_original(message, was[0]):
            turn.messages[place] = with_notes(message, sent_as=was[1])


def _marks(message: Message) -> tuple[str, str]:
    return digest(sendable(message)), signature(message)


def _forget_original(message: Message, was: str) -> bool:
    """If it was changed, drop the copies in other formats, which would still hold what was redacted."""
    if digest(sendable(message)) == was:
        return False
    for name in (ITEM, *NATIVE_FIELDS):
        message.pop(name, None)
    return True
