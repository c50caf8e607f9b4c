"""The Python examples of each page run, in order, as one program."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

from hafiza.settings import Settings
from tests import reference
from tests.upstream import Upstream

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program = ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", program)
    with Upstream() as upstream:
        monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        try:
            for code in EXAMPLE.findall(page.read_text("utf-8")):
                exec(compile(code, page.name, "exec"), vars(program))
        finally:
            for value in vars(program).values():
                if type(value).__name__ == "Memory":
                    value.close()


def test_every_link_between_pages_has_a_target():
    links = [
        (page, target)
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [(page.name, target) for page, target in links if not (page.parent / target).exists()] == []


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings-and-limits.md").read_text("utf-8")
    assert [name for name in Settings.__struct_fields__ if f"`{name}`" not in page] == []


def test_the_api_reference_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "run `python -m tests.reference`"
