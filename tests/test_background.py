import threading

from hafiza.core.background import Background


def test_a_backlog_of_summaries_is_bounded_and_holds_up_neither_a_judge_nor_closing():
    background, stalled, judged, ran = Background(), threading.Event(), threading.Event(), []
    for number in range(5000):
        background.submit_summary(number, lambda: ran.append(stalled.wait(60)))
    background.submit("judge", judged.set, slow=True)
    assert judged.wait(60)
    background.submit("counters", lambda: ran.append("counted"), delay=600)
    background.close(timeout=0)
    assert ran == ["counted"]
    stalled.set()
    background.drain()
    assert len(ran) <= 5


def test_jobs_with_one_key_merge_and_never_overlap():
    background, started, go, ran = Background(), threading.Event(), threading.Event(), []
    background.submit("key", lambda: (started.set(), go.wait(60), ran.append("first")))
    started.wait(60)
    for name in ("dropped", "last"):
        background.submit("key", lambda name=name: ran.append(name))
    go.set()
    background.drain()
    assert ran == ["first", "last"]
