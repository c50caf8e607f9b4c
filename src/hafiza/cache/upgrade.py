"""Reading the answers that format 1 stored under today's rules, so that their words find them."""

from itertools import groupby

from hafiza.cache import policy
from hafiza.core.background import Background
from hafiza.stores.protocols.cache import CacheStore

_AT_ONCE = 200


def read_old_answers(store: CacheStore, background: Background) -> None:
    """The newest now, and the rest in the background."""
    if read_some_old_answers(store):
        background.submit("read old answers", lambda: read_old_answers(store, background))


def read_some_old_answers(store: CacheStore) -> bool:
    """Those that may no longer be kept are withdrawn. Returns whether there were any to read."""
    entries = sorted(store.unread(_AT_ONCE), key=lambda entry: entry.scope.tenant)
    for tenant, its in groupby(entries, key=lambda entry: entry.scope.tenant):
        read = [
            (one, policy.words_hash(tenant, one.question), policy.unfit_to_keep(one.question, one.answer))
            for one in its
        ]
        store.settle(tenant, read)
    return bool(entries)
