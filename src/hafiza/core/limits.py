"""The stated limits on input, and the checks of names and numbers that every entry point shares."""

import math

from hafiza.errors import InvalidInput, LimitExceeded

MAX_NAME_CHARACTERS = 256
MAX_MESSAGE_BYTES = 32 * 2**20
MAX_NESTING = 64
MAX_CACHED_CHARACTERS = 2**20
MAX_DOCUMENT_CHARACTERS = 50 * 2**20
MAX_LABELS = 1000
MAX_COUNT = 2**62


def checked_name(what: str, value: object) -> str:
    """A tenant, user, session id or scope field. Oracle reads an empty string as NULL, so none is empty."""
    if not isinstance(value, str) or not value:
        raise InvalidInput(f"{what} must be a non-empty string, not {value!r:.40}")
    if len(value) > MAX_NAME_CHARACTERS:
        raise LimitExceeded(f"{what} is longer than {MAX_NAME_CHARACTERS} characters")
    # Half-spaces and direction marks are not "printable", yet belong in Persian and Arabic names.
    if not value.isprintable() and any(
        c < " " or "\x7f" <= c <= "\x9f" or "\ud800" <= c <= "\udfff" for c in value
    ):
        raise InvalidInput(f"{what} holds a control character: {value!r:.40}")
    return value


def checked_names(**names: object) -> None:
    """Check each name that is given; None stands for one that is not."""
    for what, value in names.items():
        if value is not None:
            checked_name(what, value)


def checked_text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"{what} must be a string, not a {type(value).__name__}")
    if not value or value.isspace():
        raise InvalidInput(f"{what} is empty")
    return value


def checked_count(what: str, value: object, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise InvalidInput(f"{what} must be a whole number of at least {least}, not {value!r:.40}")
    return min(value, MAX_COUNT)


def checked_seconds(what: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise InvalidInput(f"{what} must be a positive number of seconds, not {value!r:.40}")
    return float(min(value, 1e10))
