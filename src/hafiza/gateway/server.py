"""Running the gateway on uvicorn, in one process or several."""

import os
import signal
import socket
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from types import FrameType
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from hafiza.errors import SettingsError, StoreError
from hafiza.gateway.app import create_app
from hafiza.gateway.http import log
from hafiza.gateway.metrics import SHARED_FOLDER
from hafiza.memory import Memory

_SHUTDOWN_SECONDS = 30
# Longer than load balancers usually keep an idle connection, so that they close it first.
_KEEP_ALIVE_SECONDS = 75
_ENDINGS = (signal.SIGINT, signal.SIGTERM)


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.should_exit:
            os._exit(128 + sig)
        self.should_exit = True


class _Workers(Multiprocess):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.should_exit.is_set():
            for process in self.processes:
                process.kill()
            raise SystemExit(128 + sig)
        self.should_exit.set()


def serve(
    settings: dict[str, Any],
    upstream: str | None,
    address: tuple[str, int],
    *,
    workers: int,
    quiet: bool,
    announce: Callable[[str], None],
) -> None:
    """Returns after SIGINT or SIGTERM, once the requests under way have been answered.

    A second signal ends the process at once.
    """
    with ExitStack() as stack:
        memory = Memory(**settings)
        # The application has given the background work its time by then.
        stack.callback(memory.close, timeout=0)
        # Even for several workers, so that a bad setting is reported once and the tables are made once.
        app = create_app(memory, upstream)
        if workers > 1 and memory.settings.db.endswith(":memory:"):
            raise SettingsError("several workers cannot share a database that is in memory")
        host, is_v6 = address[0], ":" in address[0]
        with socket.create_server(address, family=socket.AF_INET6 if is_v6 else socket.AF_INET) as listener:
            config = uvicorn.Config(
                app if workers == 1 else partial(_worker_app, settings, upstream),
                factory=workers > 1,
                workers=workers,
                ws="none",
                access_log=False,
                server_header=False,
                log_config=_logging(quiet),
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
                timeout_worker_healthcheck=_SHUTDOWN_SECONDS,
            )
            announce(f"http://{f'[{host}]' if is_v6 else host}:{listener.getsockname()[1]}")
            server = _Server(config) if workers == 1 else _Workers(config, [listener])
            # For good, since a second signal may come while the memory is being closed.
            for ending in _ENDINGS:
                signal.signal(ending, server.handle_exit)
            if isinstance(server, _Server):
                server.run([listener])
                return
            os.environ[SHARED_FOLDER] = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="hafiza-metrics-")
            )
            server.run()


def _worker_app(settings: dict[str, Any], upstream: str | None) -> ASGIApp:
    try:
        return create_app(Memory(**settings), upstream)
    except StoreError as error:
        # It replaces one that died while the database is away. The supervisor will start another.
        log.error("a worker could not start: %s", error)
        time.sleep(1)
        raise SystemExit(1) from None


def _logging(quiet: bool) -> dict[str, Any]:
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"line": {"format": "%(asctime)s %(levelname)s %(message)s"}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
        "loggers": {
            "hafiza": {"handlers": ["stderr"], "level": "WARNING" if quiet else "INFO"},
            "uvicorn": {"handlers": ["stderr"], "level": "WARNING"},
        },
    }
