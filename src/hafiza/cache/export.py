"""Decisions as a file for a spreadsheet or a program."""

import csv
import io
import json
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, Literal

from hafiza.stores.protocols.cache import Decision

Format = Literal["csv", "jsonl"]

COLUMNS = (
    *("at", "outcome", "rule", "question", "answer", "fresh_answer", "agreed", "verdict", "stored_question"),
    *("similarity", "reason", "guarded", "user", "session", "model", "entry", "id"),
)
_AT_ONCE = 1000
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def decision_json(decision: Decision) -> dict[str, Any]:
    row = {name: getattr(decision, name) for name in COLUMNS}
    at = datetime.fromtimestamp(decision.at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return row | {"at": at, "similarity": round(decision.similarity, 3)}


def exported(decisions: Callable[..., list[Decision]], format: Format, **wanted: Any) -> Iterator[bytes]:
    """All that `decisions(**wanted)` lists, in pieces. The first page is read before this returns."""
    # Up to this moment, so that new decisions do not shift the pages.
    wanted = {"until": time.time() + 1e-3} | wanted

    def pieces(page: list[Decision]) -> Iterator[bytes]:
        if format == "csv":
            yield "\ufeff".encode() + _csv([list(COLUMNS)])  # without the mark, Excel garbles Arabic
        offset = 0
        while page:
            rows = list(map(decision_json, page))
            if format == "csv":
                yield _csv([list(map(_cell, row.values())) for row in rows])
            else:
                yield _encoded("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
            offset += len(page)
            page = decisions(**wanted, limit=_AT_ONCE, offset=offset)

    return pieces(decisions(**wanted, limit=_AT_ONCE))


def _cell(value: object) -> object:
    """A spreadsheet would run what a user typed as a formula."""
    if isinstance(value, str) and (value[:1] in ("\t", "\r") or value.lstrip().startswith(_FORMULA_STARTS)):
        return "'" + value
    return value


def _csv(rows: list[list[object]]) -> bytes:
    text = io.StringIO()
    # All text is quoted, so that a spreadsheet which splits at semicolons starts no cell inside it.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return _encoded(text.getvalue())


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")
