"""What the cache's jobs share."""

from __future__ import annotations

import secrets
import time
from functools import cached_property
from typing import TYPE_CHECKING

from hafiza.cache.stats import token_counters
from hafiza.cache.tally import Tally
from hafiza.cache.vectors import Vectors
from hafiza.core.background import Background
from hafiza.embedding.checked import CheckedEmbedder
from hafiza.protocols.completion import Usage
from hafiza.settings import Settings
from hafiza.stores.protocols.cache import CacheStore, Entry

if TYPE_CHECKING:
    from hafiza.cache.evidence.evidence import Evidence
    from hafiza.cache.evidence.judge import Judge


class CacheParts:
    def __init__(
        self,
        store: CacheStore,
        embedder: CheckedEmbedder,
        settings: Settings,
        background: Background,
        judge: Judge | None,
    ) -> None:
        self.store = store
        self.embedder = embedder
        self.settings = settings
        self.background = background
        self.tally = Tally(store, background)
        self.vectors = Vectors(store, embedder, background)
        self._judge = judge

    @cached_property
    def evidence(self) -> Evidence:
        from hafiza.cache.evidence.evidence import Evidence

        return Evidence(
            self.store,
            self.background,
            embedder=self.embedder,
            max_wrong=self.settings.max_wrong,
            judge=self._judge,
            count_call=self.count_call,
        )

    def entry(self, tenant: str, id: str) -> Entry | None:
        return next(iter(self.store.entries(tenant, {"id": id}, 1, 0)), None)

    def is_current(self, tenant: str, epoch: int) -> bool:
        """False after any withdrawal: the asker may be gone, and no model may see their words."""
        return self.store.exact(tenant, "-").epoch == epoch

    def count_call(self, tenant: str, kind: str, model: str | None, usage: Usage | None) -> None:
        # A judge's calls are counted where its cap is kept.
        counts = {} if kind == "judge" else {"background_calls": 1}
        self.tally.add(tenant, None, counts | (spent_counters(kind, model, usage) if usage else {}))


def spent_counters(kind: str, model: str | None, usage: Usage) -> dict[str, int]:
    tokens = {"judge_tokens" if kind == "judge" else "background_tokens": usage.total_tokens}
    return tokens | (token_counters("spent", model, usage) if model else {})


def new_id() -> str:
    """Ids rise with time, so that a new row lands beside the last in each index that holds them."""
    return f"{time.time_ns() // 10**6:012x}{secrets.token_hex(10)}"
