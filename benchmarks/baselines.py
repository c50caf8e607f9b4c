"""The plain ways to search that recall and document search are measured beside."""

import math
from collections import Counter, defaultdict
from functools import cache

import numpy as np

from hafiza.embedding.embedders import open_embedder
from hafiza.embedding.encoder import Encoder
from hafiza.text.terms import terms


class Bm25:
    """Textbook BM25 (k1 = 1.2, b = 0.75), over Hafiza's own stemmed terms."""

    def __init__(self, texts):
        bags = [Counter(terms(text)) for text in texts]
        lengths = np.array([bag.total() for bag in bags])
        self.damping = 1.2 * (0.25 + 0.75 * lengths / lengths.mean())
        self.counts = defaultdict(lambda: np.zeros(len(bags)))
        for row, bag in enumerate(bags):
            for term, count in bag.items():
                self.counts[term][row] = count

    def __call__(self, question):
        scores = np.zeros(len(self.damping))
        for term in set(terms(question)):
            counts = self.counts[term]
            holders = np.count_nonzero(counts)
            scores += (
                math.log1p((len(counts) - holders + 0.5) / (holders + 0.5)) * counts / (counts + self.damping)
            )
        return scores


class Dense:
    def __init__(self, texts, embed):
        self.embed = embed
        self.vectors = embed(texts)

    def __call__(self, question):
        return self.vectors @ self.embed([question])[0]


def embed_once():
    """Make the default embedder keep its results, since every contender asks for the same texts."""
    Encoder.encode = cache(Encoder.encode)
    return open_embedder().embed
