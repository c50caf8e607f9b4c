"""Marking stored text as quoted data when it goes back into a prompt."""

from hafiza.core.json import digest


def fence(label: str, text: str) -> str:
    """Quote text unchanged. The closing marker holds a hash of the text, so the text cannot contain it."""
    mark = digest(text)[:6]
    while mark in text:
        mark = digest(text, mark)[:6]
    return f"<<<{label} {mark}\n{text}\n{mark}>>>"
