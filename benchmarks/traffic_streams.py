"""Streams of labelled questions, and what is needed to replay days of them in seconds."""

import argparse
import json
import random
import statistics
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

from hafiza.embedding.embedders import open_embedder

EMBEDDERS = {"granite": None, "minilm": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"}


def parser_for(description, rows):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--row", choices=rows, action="append", help="run only this row")
    parser.add_argument("--orders", type=int, help="how many orders to replay each stream in")
    parser.add_argument("--first-order", type=int, default=0, help="order 0 is the file's own")
    parser.add_argument("--vectors", type=Path, help="a folder in which to keep embeddings between runs")
    return parser


@cache
def requests_of(folder, name):
    return [json.loads(line) for line in (folder / f"{name}.jsonl").read_text("utf-8").splitlines()]


def orders(requests, options, usual=5):
    for order in range(options.first_order, options.first_order + (options.orders or usual)):
        yield order, random.Random(order).sample(requests, len(requests)) if order else requests


class EmbeddedOnce:
    """A real model that is asked for each text once, whatever the row and order."""

    def __init__(self, model):
        self._model = open_embedder(EMBEDDERS[model])
        self._vectors = {}
        self.identity = model

    def embed(self, texts):
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors.update(zip(new, self._model.embed(new), strict=True))
        return [self._vectors[text] for text in texts]

    def fits(self, text):
        return self._model.fits(text)

    def read_or_save(self, file, texts):
        if not file.exists():
            np.save(file, self.embed(texts))
        self._vectors.update(zip(texts, np.load(file), strict=True))


_embedded_once = cache(EmbeddedOnce)


def embedder_for(name, model, options):
    embedder = _embedded_once(model)
    if options.vectors:
        questions = [request["question"] for request in requests_of(options.data, name)]
        embedder.read_or_save(options.vectors / f"{name}.{model}.npy", questions)
    return embedder


@contextmanager
def clock(questions_a_day):
    """Gives a function that lets the time of one question pass."""
    now = time.time()

    def tick():
        nonlocal now
        now += 86400 / questions_a_day

    with mock.patch("time.time", lambda: now):
        yield tick


def in_letters(number):
    """A mark that makes an answer unlike any other, and is no figure."""
    return "".join("bcdfghjklm"[int(digit)] for digit in str(number))


def shares(outcomes):
    """From None for each miss and a bool for each hit: hits in the second half, and wrong hits in all."""
    hits, late = [right for right in outcomes if right is not None], outcomes[len(outcomes) // 2 :]
    return sum(right is not None for right in late) / len(late), hits.count(False) / (len(hits) or 1)


def spread(values, form):
    """The mean over the orders, then the least and the most."""
    mean, least, most = (f"{of(values):{form}}" for of in (statistics.mean, min, max))
    return mean if least == most else f"{mean} ({least} to {most})"
