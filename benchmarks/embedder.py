"""The default embedder's int8 graph beside the same model at fp32: agreement and time."""

import itertools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import medians, ms, print_table
from hafiza.embedding import encoder
from hafiza.embedding.conversion import convert
from hafiza.embedding.embedders import DEFAULT_EMBEDDER, open_embedder
from hafiza.embedding.hub import Snapshot
from hafiza.embedding.local import DEFAULT_CHECKSUMS, DEFAULT_REVISION

SETS = {
    "English": ("traffic-banking-en", "question"),
    "Arabic, standard and Palestinian": ("traffic-banking-ar", "question"),
    "Persian": ("pairs-fa", "a"),
}


def measure(texts, ours, precise):
    exact = np.array(list(map(precise.encode, texts)))
    cosines = (ours.embed(texts) * exact).sum(axis=1) / np.linalg.norm(exact, axis=1)
    first, second = itertools.cycle(texts), itertools.cycle(texts)
    times = medians(
        {8: lambda: ours.embed([next(first)]), 32: lambda: precise.encode(next(second))}, calls=50
    )
    return [f"{np.median(cosines):.4f}", f"{cosines.min():.3f}", ms(times[8]), ms(times[32])]


def main(data):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        source = Snapshot(DEFAULT_EMBEDDER, DEFAULT_REVISION, DEFAULT_CHECKSUMS)
        convert(source.folder, Path(folder), fetch=source.fetch, quantize=False)
        precise = encoder.Encoder(Path(folder))
        for name, (file, field) in SETS.items():
            lines = (data / f"{file}.jsonl").read_text("utf-8").splitlines()[:500]
            rows.append(
                [name, *measure([json.loads(line)[field] for line in lines], open_embedder(), precise)]
            )
    print_table(["500 questions", "Median cosine to fp32", "Lowest", "int8", "fp32"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
