"""What the soak runs and breaks: `hafiza serve`, its servers, and their disk. It starts each one itself."""

import errno
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import httpx

import hafiza
from benchmarks.timing import resident
from tests.servers import redis
from tests.servers.postgres import Postgres, wait_until
from tests.servers.programs import free_port
from tests.upstream import Upstream

STORES = {"postgres": "PostgreSQL with a hot tier", "sqlite": "SQLite", "redis": "Redis"}
WORKERS = 3
_DISK_MEGABYTES = 512
_STOPPING_SECONDS = 30


def children(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):
            found += map(int, listing.read_text().split())
    return found


def _outage(dice):
    time.sleep(dice.uniform(0.3, 2))


class StallingUpstream(Upstream):
    def __init__(self, answer):
        super().__init__(answer)
        self._embedding = threading.Event()
        self._embedding.set()
        self.requests = self

    def append(self, request):
        """In place of the list of requests, which would grow without end."""
        if request.path.endswith("/embeddings"):
            self._embedding.wait()

    def __len__(self):
        return 1

    @contextmanager
    def embeddings_held(self):
        self._embedding.clear()
        try:
            yield
        finally:
            self._embedding.set()


class Disk:
    """A small filesystem in memory. Without the right to mount one, a limit on file size stands in."""

    def __init__(self, stack, folder):
        self.folder = folder
        folder.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", f"size={_DISK_MEGABYTES}m", "tmpfs", folder]
        self._mounted = subprocess.run(mount, capture_output=True).returncode == 0
        self.kind = "a filled tmpfs" if self._mounted else "a limit on file size"
        if self._mounted:
            stack.callback(subprocess.run, ["umount", "--lazy", folder], check=True)

    def fill(self):
        if not self._mounted:
            return self._limit(0)
        with (self.folder / "ballast").open("wb", buffering=0) as ballast:
            try:
                for _ in range(_DISK_MEGABYTES + 1):
                    ballast.write(bytes(2**20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
        return None

    def free(self):
        if self._mounted:
            (self.folder / "ballast").unlink()
        else:
            self._limit(resource.RLIM_INFINITY)

    def _limit(self, size, parent=None):
        for pid in children(parent or os.getpid()):
            with suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
            self._limit(size, pid)


class Rig:
    """`faults` maps a name to a function that makes that fault, waits, and mends what a person would."""

    def __init__(self, stack, store, upstream):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hafiza-soak-")))
        folder.chmod(0o755)
        self.disk, self.caches = Disk(stack, folder / "disk"), store != "redis"
        self.faults = {"workers killed": self._kill_worker, "full disks": self._fill_disk}
        self._servers = {}
        settings = {"db": str(self.disk.folder / "hafiza.db")}
        with patch.object(tempfile, "tempdir", str(self.disk.folder)):
            if store != "sqlite":
                # As a tier too it keeps its data, so that it comes back with copies that are out of date.
                server = stack.enter_context(redis.Server(*redis.DURABLE))
                settings["db" if store == "redis" else "hot"] = server.url
                self._servers["Redis"] = server, server.kill
            if store == "postgres":
                server = stack.enter_context(Postgres(durable=True, max_wal_size="64MB"))
                settings["db"] = server.url
                self._servers["PostgreSQL"] = server, partial(server.stop, crash=True)
        self.faults |= {f"{name} crashes": partial(self._crash, name) for name in self._servers}
        self._settings, self._log = settings, folder / "log"
        self.db, self.upstream = settings["db"], upstream
        self._serve(stack, upstream.url, folder)

    def key(self, **options):
        with hafiza.Memory(self._settings["db"]) as memory:
            return memory.keys.create(**options)

    def spared_megabytes(self):
        """The resident memory of the one worker that is never killed."""
        return resident(self._spared) / 2**20

    def crash_servers(self):
        for server, kill in self._servers.values():
            kill()
            server.start()

    def stops_when_told(self):
        """Whatever backlog of summaries the traffic has left."""
        self._gateway.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._gateway.wait(_STOPPING_SECONDS)
        return self._gateway.poll() is not None

    def tracebacks(self):
        return re.findall(r"^Traceback .*\n(?: .*\n)*.*", self._log.read_text(), re.MULTILINE)

    def _serve(self, stack, upstream, folder):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        settings = self._settings | {"embedder": "openai:mock", "budget": "600", "api_key": "mock"}
        inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        command = f"-m hafiza serve --quiet --upstream {upstream} --port {port} --workers {WORKERS}"
        self._gateway = subprocess.Popen(
            [sys.executable, *command.split()],
            env=inherited | {f"HAFIZA_{name.upper()}": value for name, value in settings.items()},
            cwd=folder,
            stderr=stack.enter_context(self._log.open("w")),
        )
        stack.callback(self._gateway.wait)
        stack.callback(self._gateway.terminate)
        wait_until(self._is_ready, 120)
        self._spared = self._workers()[0]

    def _is_ready(self):
        if self._gateway.poll() is not None:
            raise RuntimeError(self._log.read_text())
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/ready", trust_env=False, verify=False).is_success

    def _workers(self):
        found = []
        for pid in children(self._gateway.pid):
            with suppress(FileNotFoundError, ProcessLookupError):
                found += [pid] if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes() else []
        return found

    def _kill_worker(self, dice):
        if others := [pid for pid in self._workers() if pid != self._spared]:
            os.kill(dice.choice(others), signal.SIGKILL)

    def _crash(self, name, dice):
        server, kill = self._servers[name]
        kill()
        _outage(dice)
        server.start()

    def _fill_disk(self, dice):
        self.disk.fill()
        _outage(dice)
        self.disk.free()
        # Either server quits when it cannot write its log.
        self.crash_servers()


@contextmanager
def running(store, answer):
    with ExitStack() as stack:
        upstream = stack.enter_context(StallingUpstream(answer))
        yield Rig(stack, store, upstream)
