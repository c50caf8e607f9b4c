"""Makes docs/console.png: `python -m tests.console.screenshot`.

The questions of traffic.toml pass through the real cache and the default embedder, on a clock that runs
through a day. The answers are scripted, and the judge compares them.
"""

import random
import tempfile
import time
import tomllib
from pathlib import Path
from unittest.mock import patch

import hafiza
from tests.console.browser import chromium, sign_in
from tests.gateway.running import Gateway
from tests.upstream import Upstream

TRAFFIC = tomllib.loads(Path(__file__).with_name("traffic.toml").read_text("utf-8"))
TENANT = "bike-hire"
LOOKUPS = 2400
LAST = [
    "هزینه سفر ۴۵ دقیقه‌ای چقدر است؟",
    "how do i cancel my subscripton",
    "كيف اغير كلمه المرور",
    "How do I lock a bike with the app?",
    "چطور قفل دوچرخه را باز کنم؟",
    "كم سعر رحلة ٦٠ دقيقة؟",
]


def open_memory(folder):
    return hafiza.Memory(Path(folder, "demo.db"), judge=lambda question, fresh, cached: fresh == cached)


def replay_a_day(memory):
    chance, now = random.Random(1), time.time()
    scope = hafiza.Scope(tenant=TENANT, model="help-desk", security="public")
    for number in range(LOOKUPS):
        topic = chance.choice(TRAFFIC["topics"])
        opener, closer = (chance.choice(TRAFFIC[end][topic["language"]]) for end in ("openers", "closers"))
        question = opener + chance.choice(topic["questions"]) + closer
        user = f"rider {number}"
        with patch("time.time", lambda at=now - 23 * 3600 * (1 - number / LOOKUPS): at):
            if not memory.cache.lookup(question, scope, user=user):
                memory.cache.store(question, topic["answer"], scope, user=user, ttl=7 * 86400)
            if number % 10 == 0:
                memory.drain()
    for question in LAST:
        memory.cache.lookup(question, scope)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, open_memory(folder) as memory, Upstream() as upstream:
        replay_a_day(memory)
        gateway = Gateway(memory, upstream.url)
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1240, "height": 900}, device_scale_factor=1.25)
            sign_in(page, gateway.url, memory.keys.create(tenant=TENANT, role="admin"))
            page.screenshot(path=Path(__file__).parents[2] / "docs/console.png", full_page=True)
        gateway.stop()
