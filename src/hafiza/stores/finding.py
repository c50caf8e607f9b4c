"""Finding users and sessions by a part of their text, on any store, however that text was typed."""

from collections.abc import Iterator

from hafiza.core.messages import Message, decode_all, transcript_text
from hafiza.errors import AccessDenied
from hafiza.stores.protocols.sessions import SessionInfo, SessionStore, UserInfo
from hafiza.text.fold import fold_for_search

_PAGE = 256


def users_named(store: SessionStore, tenant: str, part: str) -> list[UserInfo]:
    wanted = fold_for_search(part)
    return [user for user in store.users(tenant) if not wanted or wanted in fold_for_search(user.name)]


def sessions_with(
    store: SessionStore, tenant: str, user: str | None, text: str
) -> Iterator[tuple[SessionInfo, int, Message]]:
    """The last written first, each with its first message that has the text, or its first if its id has."""
    wanted, offset, seen = fold_for_search(text), 0, set[int]()
    # Pages double, since a store's work for one grows with its offset.
    while page := store.recent(tenant, user, max(_PAGE, offset), offset):
        offset += len(page)
        for session in page:
            if session.uid not in seen:
                seen.add(session.uid)
                in_id = wanted in fold_for_search(session.id)
                if found := _first_with(store, session, "" if in_id else wanted):
                    yield session, *found


def _first_with(store: SessionStore, session: SessionInfo, wanted: str) -> tuple[int, Message] | None:
    after = 0
    try:
        while after < session.last_seq and (rows := store.read(session.key, after=after, limit=_PAGE)):
            for (seq, _, _), message in zip(rows, decode_all([row[2] for row in rows]), strict=True):
                if wanted in fold_for_search(transcript_text(message)):
                    return seq, message
            after = rows[-1][0]
    except AccessDenied:  # its id has just passed to another user
        pass
    return None
