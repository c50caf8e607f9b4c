"""A logged message as the REST API shows it."""

from hafiza.core.messages import Message


def without_notes(message: Message) -> Message:
    return message
