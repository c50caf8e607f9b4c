"""Real PostgreSQL servers on the loopback address, for tests and benchmarks."""

import atexit
import functools
import itertools
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from tests.servers.programs import free_port, program, unavailable

_QUICK = {
    "fsync": "off",
    "full_page_writes": "off",
    "shared_buffers": "32MB",
    "autovacuum": "off",
    "deadlock_timeout": "100ms",
}
# PostgreSQL refuses to run as root.
_ACCOUNT = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


class Postgres:
    """A running server, or with `primary` a streaming standby. Only a `durable` one syncs its commits."""

    def __init__(self, *, durable=False, primary=None, **settings):
        self._programs = Path(program("postgres")).resolve().parent
        self._settings = settings if durable else _QUICK | settings
        self._schemas = itertools.count()
        self._process, self._owner = None, os.getpid()
        self.port = free_port()
        self.password = primary.password if primary else secrets.token_hex(8)
        self.url = f"postgresql://postgres:{self.password}@127.0.0.1:{self.port}/postgres"
        self._folder = Path(tempfile.mkdtemp(prefix="hafiza-postgres-"))
        atexit.register(self.close)
        if _ACCOUNT:
            os.chown(self._folder, _ACCOUNT["user"], _ACCOUNT["group"])
            self._reach_programs()
        if primary:
            self._run("pg_basebackup", "-d", primary.url, "-Ddata", "-R", "--checkpoint=fast", "--no-sync")
        else:
            (self._folder / "password").write_text(self.password)
            (self._folder / "password").chmod(0o644)
            self._run(
                "initdb", "-Ddata", "-Upostgres", "-Amd5", "--pwfile=password", "-EUTF8", "--locale=C", "-N"
            )
        self.start()
        if not primary:
            if not self.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
                unavailable("PostgreSQL lacks pgvector; `make servers` installs both with micromamba")
            self.sql("CREATE EXTENSION vector")

    def fresh_url(self):
        """The URL of a new, empty schema."""
        schema = f"s{os.getpid()}_{next(self._schemas)}"
        self.sql(f"CREATE SCHEMA {schema}")
        return f"{self.url}?options=-csearch_path%3D{schema},public"

    def same_url(self, url):
        """A URL of the primary, pointed at this standby."""
        return f"{self.url}?{url.partition('?')[2]}"

    def sql(self, statement, *values, url=None):
        with psycopg.connect(url or self.url, autocommit=True) as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        settings = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        flags = [f"--{name}={value}" for name, value in (settings | self._settings).items()]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                [self._programs / "postgres", "-Ddata", *flags],
                cwd=self._folder,
                stdout=log,
                stderr=log,
                **_ACCOUNT,
            )
        wait_until(self._answers)

    def stop(self, *, crash=False):
        """With `crash`, every process quits at once, and the next start has to recover from the log."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait()
            self._process = None

    def catch_up(self, primary):
        [(position,)] = primary.sql("SELECT pg_current_wal_flush_lsn()::text")
        wait_until(lambda: self.sql("SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn", position)[0][0])

    @contextmanager
    def replay_paused(self):
        self.sql("SELECT pg_wal_replay_pause()")
        wait_until(lambda: self.sql("SELECT pg_get_wal_replay_pause_state()") == [("paused",)])
        try:
            yield
        finally:
            self.sql("SELECT pg_wal_replay_resume()")

    @contextmanager
    def frozen(self):
        """The host accepts connections and bytes, and the server answers nothing."""
        clients = self.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'")

        def send(number):
            for pid in [self._process.pid, *(pid for (pid,) in clients)]:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)

        send(signal.SIGSTOP)
        try:
            yield
        finally:
            send(signal.SIGCONT)

    def close(self):
        if os.getpid() == self._owner:
            self.stop(crash=True)
            shutil.rmtree(self._folder, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def _answers(self):
        if self._process.poll() is not None:
            raise RuntimeError((self._folder / "log").read_text())
        with suppress(psycopg.OperationalError):
            return self.sql("SELECT 1")

    def _reach_programs(self):
        """Under a folder such as /root, the server's account cannot read the installation, so copy it."""
        if not all(folder.stat().st_mode & 0o001 for folder in self._programs.parents):
            self._programs = _readable_copy(self._programs.parent) / "bin"

    def _run(self, name, *arguments):
        done = subprocess.run(
            [self._programs / name, *arguments], cwd=self._folder, capture_output=True, text=True, **_ACCOUNT
        )
        if done.returncode:
            raise RuntimeError(f"{name} failed: {done.stderr}")


class PgBouncer:
    """In transaction mode before a server, with so few connections that clients must share them."""

    def __init__(self, server, **settings):
        self._server, self.port = server, free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="hafiza-pgbouncer-"))
        self._folder.chmod(0o755)
        settings |= {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": ""}
        settings |= {"pool_mode": "transaction", "default_pool_size": 3, "server_round_robin": 1}
        lines = ["[databases]", f"* = host=127.0.0.1 port={server.port}", "[pgbouncer]", "auth_file = users"]
        (self._folder / "users").write_text(f'"postgres" "{server.password}"\n')
        (self._folder / "ini").write_text(
            "\n".join([*lines, *(f"{k} = {v}" for k, v in settings.items()), ""])
        )

    def routed(self, url):
        return url.replace(f":{self._server.port}", f":{self.port}")

    def __enter__(self):
        command = [program("pgbouncer", "your system's package manager has it"), "--quiet", "ini"]
        self._process = subprocess.Popen(command, cwd=self._folder, **_ACCOUNT)
        wait_until(self._answers)
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def _answers(self):
        assert self._process.poll() is None, "PgBouncer did not start"
        with suppress(psycopg.OperationalError):
            return self._server.sql("SELECT 1", url=self.routed(self._server.url))


@functools.cache
def _readable_copy(installation):
    copy, owner = Path(tempfile.mkdtemp(prefix="hafiza-programs-")), os.getpid()
    shutil.copytree(installation, copy, symlinks=True, dirs_exist_ok=True)
    copy.chmod(0o755)
    atexit.register(lambda: os.getpid() == owner and shutil.rmtree(copy, ignore_errors=True))
    return copy


@functools.cache
def shared():
    """One server for all the tests of a process."""
    return Postgres()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the server did not get there")
        time.sleep(0.02)
