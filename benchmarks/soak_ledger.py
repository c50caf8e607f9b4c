"""The soak's upstream, and its record of who may be given each answer, and until when."""

import math
import random
import re
import sys
import threading
import time

from tests.fakes import is_summary_request
from tests.upstream import Reply

FAULTS = (
    "Lost messages",
    "Answers across scopes",
    "Stale hits",
    "Doubled messages",
    "Crashed requests",
    "Held up by another's stall",
)
_WORK = ("Requests", "Failed requests", "Acknowledged messages checked", "Hits", "Invalidations", "Erasures")
_MARK = re.compile(r"\[of \w+/\w+\]")
_ANSWER = re.compile(r"Answer (\d+) is this one, and here it ends\.")
_MISHAPS = (
    {"status": 500},
    {"status": 429},
    {"break_after": 2},
    {"error_after": 2},
    {"end_after": 2},
    {"delay": 1.5},
    {"chunk_delay": 0.1},
)
_MISHAP_SHARE = 0.12


class Ledger:
    """Each answer has a number. Whoever first receives it owns it: an audience is (tenant, user or None)."""

    def __init__(self, seed):
        self.counts = dict.fromkeys((*FAULTS, *_WORK), 0)
        self._dice = random.Random(seed)
        self._lock = threading.RLock()
        self._begun = []
        self._owners = {}
        self._withdrawals = {}

    def count(self, name, amount=1):
        with self._lock:
            self.counts[name] += amount

    def fault(self, name, detail):
        self.count(name)
        if self.counts[name] <= 3:
            print(f"{name}: {detail}", file=sys.stderr)

    def answer(self, body):
        """The upstream. Users mark what they say, so a prompt with two marks holds someone else's words."""
        marks = set(_MARK.findall(str(body["messages"])))
        if len(marks) > 1:
            self.fault("Answers across scopes", f"one prompt holds {marks}")
        with self._lock:
            self._begun.append(time.monotonic())
            text = f"Answer {len(self._begun) - 1} is this one, and here it ends."
            mishap = self._dice.choice(_MISHAPS) if self._dice.random() < _MISHAP_SHARE else {}
        return Reply(f"Talk {' '.join(marks)}" if is_summary_request(body["messages"]) else text, **mishap)

    def withdrawn(self, target, sent):
        """A tenant's answers, an audience's, or one answer's text, by a request sent at that time."""
        with self._lock:
            self._withdrawals.setdefault(target, []).append((sent, time.monotonic()))

    def received(self, audience, text, asked, *, repeated):
        """`asked` is when the request was sent. A `repeated` answer comes from the log, as a retry's does."""
        if not (whole := _ANSWER.fullmatch(text)):
            self.fault("Lost messages", f"{text!r} was acknowledged as a whole answer")
            return
        number = int(whole[1])
        if (owner := self._owners.setdefault(number, audience)) != audience:
            self.fault("Answers across scopes", f"{audience} was given an answer of {owner}")
        for target in () if repeated else (audience[0], audience, text):
            known = reversed(self._withdrawals.get(target, ()))
            if self._begun[number] < next((sent for sent, done in known if done < asked), -math.inf):
                self.fault("Stale hits", f"{audience} was given answer {number}, withdrawn with {target!r}")
                return
