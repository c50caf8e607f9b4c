"""compose.yaml as Compose reads it. No container is started."""

import json
import os
import re
import subprocess
from pathlib import Path

from tests.servers.programs import program

ROOT = Path(__file__).parents[2]


def services(*options):
    command = [program("docker-compose"), *options, "config", "--format=json"]
    done = subprocess.run(command, cwd=ROOT, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_oracle_starts_only_with_its_profile():
    assert services().keys() == {"redis", "postgres", "standby"}
    assert services("--profile=oracle").keys() - services().keys() == {
        "oracle",
        "oracle-volumes",
        "true-cache",
    }


def test_the_servers_listen_on_loopback_where_the_manual_says():
    ports = [port for service in services("--profile=oracle").values() for port in service.get("ports", ())]
    documented = re.findall(r"hafiza@(127\.0\.0\.1):(\d+)", (ROOT / "docs/stores.md").read_text("utf-8"))
    assert {(port["host_ip"], port["published"]) for port in ports} == set(documented)
