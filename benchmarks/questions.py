"""Any number of distinct questions, with rewordings and vectors that are spread as real ones are."""

import json
from pathlib import Path

import numpy as np

from hafiza.cache.policy import unfit_to_keep
from hafiza.embedding.embedders import open_embedder

ANSWER = "You can do that in the app: open Settings, choose the card, and follow the steps there. " * 4
_OPENINGS = ["hello, ", "hi, ", "please, ", "hey, ", "hello! ", "hi! ", "thanks, ", "thank you, "]


def real_questions(data, count):
    """Customers' questions from Banking77 that a cache may keep."""
    lines = (Path(data) / "traffic-banking-en.jsonl").read_text("utf-8").splitlines()
    questions = dict.fromkeys(json.loads(line)["question"].strip() for line in lines)
    return [question for question in questions if not unfit_to_keep(question, ANSWER)][:count]


def reworded(question, time):
    """A different text each time, so that nothing is gained by remembering it."""
    return _OPENINGS[time % len(_OPENINGS)] + question + " " * (time // len(_OPENINGS))


class Questions:
    """Question n is a real one with a case number. Its vector blends that one's with another real one's."""

    def __init__(self, data):
        self._texts = real_questions(data, 2000)
        self._real = open_embedder().embed(self._texts)
        self._random = np.random.default_rng(0)

    def text(self, number):
        return f"{self._texts[number % len(self._texts)]} Case {number}."

    def vectors(self, start, stop):
        own = self._real[np.arange(start, stop) % len(self._real)]
        return self.moved(own + 0.7 * self._real[self._random.integers(len(self._real), size=len(own))], 0.3)

    def moved(self, vectors, distance):
        noise = self._random.standard_normal(vectors.shape, np.float32) * distance / vectors.shape[1] ** 0.5
        moved = (vectors + noise).astype(np.float32)
        return moved / np.linalg.norm(moved, axis=1, keepdims=True)
