"""What Hafiza itself writes into a logged message. It is one field, which no model is sent."""

from typing import Any

from hafiza.core.json import without
from hafiza.core.messages import Message

NOTES = "_hafiza"
# Format 1 kept each note in a field of its own.
_NOTE_FIELDS = (NOTES, "_request", "_sent_as")


def note(message: Message, name: str) -> Any:
    notes = message.get(NOTES)
    if isinstance(notes, dict):
        return notes.get(name)
    return message.get(f"_{name}") if f"_{name}" in _NOTE_FIELDS else None


def with_notes(message: Message, **notes: object) -> Message:
    """A copy with those of the notes that say something."""
    kept = {name: value for name, value in notes.items() if value}
    return {**message, NOTES: {**message.get(NOTES, {}), **kept}} if kept else message


def without_notes(message: Message) -> Message:
    if message.keys().isdisjoint(_NOTE_FIELDS):
        return message
    return without(message, *_NOTE_FIELDS)
