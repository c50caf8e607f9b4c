"""What a reader gives."""

from typing import NamedTuple


class FileText(NamedTuple):
    """Markdown, and a sentence on each part of the file that it lacks or may have wrong."""

    text: str
    warnings: tuple[str, ...] = ()
