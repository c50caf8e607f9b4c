"""Fresh answers that wait to be learned from."""

from collections import deque
from collections.abc import Callable

from hafiza.core.background import Background

# A tenant keeps to one lane, so its answers are learned from in turn.
_LANES = 3
_LONGEST = 2048
_A_JOB = 16
# Learning shares the interpreter with requests. Done in bursts, it slows a few of them and not each one.
_GATHER_SECONDS = 0.5


class Queue:
    def __init__(self, background: Background) -> None:
        self._background = background
        self._lanes: list[deque[Callable[[], None]]] = [deque(maxlen=_LONGEST) for _ in range(_LANES)]

    def put(self, tenant: str, work: Callable[[], None], *, urgent: bool) -> None:
        """If too much waits, the oldest is never done."""
        lane = hash(tenant) % _LANES
        (self._lanes[lane].appendleft if urgent else self._lanes[lane].append)(work)
        self._submit(lane, 0 if urgent else _GATHER_SECONDS)

    def _submit(self, lane: int, delay: float) -> None:
        # It may call a judge, or the model for a shared answer.
        self._background.submit(("evidence", lane), lambda: self._work(lane), delay=delay, slow=True)

    def _work(self, lane: int) -> None:
        waiting = self._lanes[lane]
        try:
            for _ in range(min(len(waiting), _A_JOB)):
                waiting.popleft()()
        finally:
            if waiting:
                self._submit(lane, 0)
