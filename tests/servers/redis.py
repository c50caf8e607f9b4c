"""Real Redis servers on loopback: alone, with TLS, or as a cluster of three."""

import atexit
import functools
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.servers.programs import free_port, program

FORMAT_KEY = b"hafiza:format"
DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


def eventually(condition, seconds=30):
    """Wait for a true result. A server that cannot be reached yet counts as a false one."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := condition():
                return result
        except redis.ConnectionError:
            pass
        assert time.monotonic() < deadline, "the condition was never met"
        time.sleep(0.01)


class Server:
    """Started by `with`. `admin` is a plain client of it. `start` after `kill` keeps its port and files."""

    def __init__(self, *options, password=None, tls=False):
        self._program = program("redis-server")
        self.folder = Path(tempfile.mkdtemp(prefix="hafiza-redis-"))
        self.port = free_port()
        self._options = [*options, *(["--requirepass", password] if password else [])]
        credentials = f":{password}@" if password else ""
        self.url = f"redis://{credentials}127.0.0.1:{self.port}"
        self.admin = redis.Redis.from_url(self.url, retry=Retry(NoBackoff(), 0))
        if tls:
            self.url = f"rediss://{credentials}127.0.0.1:{self._listen_with_tls()}"
            self.url += f"?ssl_ca_certs={self.folder / 'certificate.pem'}"

    def _listen_with_tls(self):
        port, key, certificate = free_port(), self.folder / "key.pem", self.folder / "certificate.pem"
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
        names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
        subprocess.run([program("openssl"), *request.split(), *names], check=True, capture_output=True)
        self._options += ["--tls-port", port, "--tls-key-file", key, "--tls-cert-file", certificate]
        self._options += ["--tls-auth-clients", "no"]
        return port

    def start(self):
        command = [self._program, "--bind", "127.0.0.1", "--port", self.port, "--save", "", *self._options]
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(list(map(str, command)), cwd=self.folder, stdout=log)
        eventually(lambda: self._process.poll() is not None or self.admin.ping())
        assert self._process.poll() is None, (self.folder / "log").read_text()

    def kill(self):
        self._process.kill()
        self._process.wait()

    def freeze(self):
        """It still accepts connections, and answers nothing."""
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    @property
    def nodes(self):
        return [self]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.admin.close()
        self.kill()
        shutil.rmtree(self.folder)


class Cluster:
    """Three primaries. `url` names only the first."""

    def __init__(self, *options):
        self._buses = [free_port() for _ in range(3)]
        self.nodes = [
            Server("--cluster-enabled", "yes", "--cluster-port", bus, *options) for bus in self._buses
        ]
        self.url = self.nodes[0].url

    def __enter__(self):
        for n, node in enumerate(self.nodes):
            node.start()
            node.admin.execute_command("CLUSTER", "ADDSLOTSRANGE", n * 16384 // 3, (n + 1) * 16384 // 3 - 1)
            node.admin.execute_command("CLUSTER", "SET-CONFIG-EPOCH", n + 1)
            for earlier, bus in zip(self.nodes[:n], self._buses, strict=False):
                node.admin.execute_command("CLUSTER", "MEET", "127.0.0.1", earlier.port, bus)
        eventually(self.is_ready)
        return self

    def is_ready(self):
        states = [node.admin.cluster("INFO") for node in self.nodes]
        return all((state["cluster_state"], state["cluster_slots_ok"]) == ("ok", "16384") for state in states)

    def __exit__(self, *exception):
        for node in self.nodes:
            node.__exit__()


@functools.cache
def _shared(kind):
    server = kind().__enter__()
    atexit.register(server.__exit__)
    return server


def emptied(kind=Server):
    """This process's one `Server` or `Cluster`, with no keys. A test that kills one starts its own."""
    server = _shared(kind)
    for node in server.nodes:
        node.admin.flushall()
    return server


def keys(server):
    """But for the mark of the format, which holds nothing of anyone's."""
    return [key for node in server.nodes for key in node.admin.keys("*") if key != FORMAT_KEY]


def contents(server):
    """Every name and value that it holds, as one string of bytes."""
    found = []
    for node in server.nodes:
        for key in keys(node):
            is_hash = node.admin.type(key) == b"hash"
            found += [key, *(node.admin.hvals(key) if is_hash else node.admin.zrange(key, 0, -1))]
    return b"\n".join(found)
