import inspect
import subprocess
import sys

import pytest

import hafiza
from hafiza.settings import Settings, checked_settings, configured

PUBLIC = """
AccessDenied AddedFile
Advisor ApiKey Approved AsyncMemory AsyncSession AsyncStream Caller Candidate ChatModel
Completion Context Decision Document DocumentInfo Embedder Entry Explanation Fact Group HafizaError History
Hit InvalidInput LimitExceeded Logged Memory Miss MissingExtra ModelError NotFound OverBudget Part Passage
Recalled Reply SchemaError Scope Session SessionInfo SettingsError ShadowStats Stats StoreError Stream
Summary Template Turn Unsupported Usage UserInfo
"""
HEAVY = "sys.modules.keys() & 'numpy onnxruntime tokenizers huggingface_hub httpx tqdm mistralrs'.split()"


def run(code, folder):
    return subprocess.run(
        [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, timeout=120
    )


def test_the_public_names():
    assert sorted(hafiza.__all__) == PUBLIC.split()
    assert all(isinstance(getattr(hafiza, name), type) for name in hafiza.__all__)


def test_every_setting_is_a_named_argument_of_memory():
    named = inspect.signature(hafiza.Memory).parameters.keys()
    assert named - {"template", "advisors", "unknown"} == set(Settings.__struct_fields__)


def test_importing_makes_no_file_and_storing_loads_no_model(tmp_path):
    code = f"""
import os, sys, hafiza
print(os.listdir())
session = hafiza.Memory(model="local:some/model", budget=50).session("s")
session.append(*[dict(role="user", content="hello")] * 100)
print(len(session.messages()), {HEAVY})
"""
    assert run(code, tmp_path).stdout == "[]\n100 set()\n"


def test_a_process_exits_cleanly_with_a_summary_under_way_and_keeps_its_counts(tmp_path):
    code = """
import time, hafiza
memory = hafiza.Memory(model=lambda messages: time.sleep(1000), budget=200, cache="exact")
memory.session("s").append(*[dict(role="user", content="hello there")] * 100)
memory.cache.lookup("q", hafiza.Scope(tenant="default", model="m"))
"""
    finished = run(code, tmp_path)
    assert (finished.returncode, finished.stderr) == (0, "")
    with hafiza.Memory(tmp_path / "hafiza.db") as memory:
        assert memory.cache.stats().requests == 1


def test_flags_win_over_variables_and_those_over_the_file(tmp_path, monkeypatch):
    file = tmp_path / "hafiza.toml"
    file.write_text('budget = 100\ntimeout = 1\ncache = "off"\n[domains.legal]\nttl = 5\n', "utf-8-sig")
    monkeypatch.setenv("HAFIZA_BUDGET", "200")
    monkeypatch.setenv("HAFIZA_TIMEOUT", "2")
    settings = checked_settings(configured({"budget": 300, "cache": None}, file))
    assert (settings.budget, settings.timeout, settings.cache, settings.domains["legal"].ttl) == (
        300,
        2,
        "off",
        5,
    )


@pytest.mark.parametrize("settings", [{"budget": 0}, {"budgit": 5}, {"cache": "yes"}, {"cache_ttl": -1}])
def test_a_bad_setting_is_named(settings):
    with pytest.raises(hafiza.SettingsError, match=next(iter(settings))):
        hafiza.Memory(":memory:", **settings)


def test_settings_do_not_print_their_secrets():
    assert "hunter2" not in repr(checked_settings({"api_key": "hunter2", "db": "redis://:hunter2@localhost"}))
