"""Playing a log's requests to both caches, on the log's own clock."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import time_machine

from hafiza.embedding.embedders import open_embedder
from hafiza.errors import InvalidInput
from hafiza.memory import Memory
from hafiza.replay.caches import SharedEmbedder
from hafiza.replay.report import Report
from hafiza.replay.requests import requests
from hafiza.replay.score import Score
from hafiza.settings import checked_settings
from hafiza.transfer.stage import StagedSource

_CHECKPOINTS = 30
_PURGE_EVERY_SECONDS = 3600
_SCRATCH = {"db": ":memory:", "hot": None, "replica": None, "model": None, "embedder_id": None}


def replay(
    stage: StagedSource,
    settings: dict[str, Any],
    *,
    threshold: float = 0.9,
    standalone: bool = False,
    shared: bool = False,
    approve: Callable[[Memory, str], object] = lambda memory, tenant: None,
    advance: Callable[[int], None] = lambda messages: None,
) -> Report:
    """`settings` are `Memory`'s, whose database and chat model are not used. `approve` gets each tenant.

    It sets the clock of the whole process while it runs. Raises `InvalidInput` or `ModelError`.
    """
    given = checked_settings(settings)
    embedder = open_embedder(
        given.embedder,
        identity=given.embedder_id,
        base_url=given.base_url,
        api_key=given.api_key,
        timeout=given.timeout,
    )
    embedder.load()
    tenants = sorted({tenant or "default" for tenant in stage.tenants})
    shared_embedder, step = SharedEmbedder(embedder), max(stage.size // _CHECKPOINTS, 1)
    scratch: dict[str, Any] = {**settings, **_SCRATCH, "embedder": shared_embedder}
    with (
        closing(embedder),
        time_machine.travel(max(stage.first_time() or time.time(), 0), tick=False) as clock,
        Memory(**scratch) as memory,
    ):
        for tenant in tenants:
            approve(memory, tenant)
        report = Report(threshold, labelled=stage.has_labels())
        score, purged = Score(report, memory, shared_embedder, given.model), time.time()
        for number, request in enumerate(requests(stage, standalone=standalone, shared=shared), 1):
            if request:
                clock.move_to(max(request.at or 0, time.time() + 0.001))
                if time.time() > purged + _PURGE_EVERY_SECONDS:
                    memory.purge()
                    purged = time.time()
                score.play(request)
            if number % step == 0:
                score.checkpoint()
            advance(1)
        if not report.requests:
            raise InvalidInput("the log has no question that is followed by an answer")
        score.finish([memory.cache.stats(tenant=tenant) for tenant in tenants])
    return report
