"""Vectors as int8: quantising them, and multiplying them. Nothing else imports numkong."""

import numkong
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Codes = NDArray[np.int8]


def to_int8(rows: Floats) -> tuple[Codes, Floats]:
    """Codes, and for each row the step by which its codes are multiplied to give it back."""
    steps = np.maximum(np.abs(rows).max(axis=-1, initial=0), 1e-12) / 127
    return np.rint(rows / steps[..., None]).astype(np.int8), steps


def unit_scales(codes: Codes) -> Floats:
    """What brings each row to length 1. A row of zeros gets 0."""
    lengths: Floats = np.sqrt(np.einsum("ij,ij->i", codes, codes, dtype=np.float32))
    return np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)


def quantised(vectors: Floats) -> tuple[Codes, Floats]:
    """Codes and their `unit_scales`: a cosine is a dot product of codes, times both scales."""
    codes = to_int8(vectors)[0]
    return codes, unit_scales(codes)


def dots(first: Codes, second: Codes) -> Floats:
    """The dot product of each row of `first` with each row of `second`."""
    return np.asarray(numkong.cdist(first, second, metric="dot", out_dtype="float32"))


def nearest_rows(codes: Codes, among: Codes) -> NDArray[np.int16]:
    """For each row of `codes`, the row of `among` with which it has the largest dot product."""
    if len(codes) == 1:
        return np.array([dots(codes, among).argmax()], np.int16)
    packed = numkong.dots_pack(among, dtype="int8")
    rows = np.empty(len(codes), np.int16)
    for i in range(0, len(codes), 256):
        rows[i : i + 256] = np.asarray(numkong.dots_packed(codes[i : i + 256], packed)).argmax(axis=1)
    return rows


def sums_saturate() -> bool:
    """Whether this processor may be an x86 without VNNI, whose quick sums of 8-bit products overflow."""
    processor = numkong.get_capabilities()
    return not (processor["icelake"] or processor["alder"])
