"""Reading what a user has said in a session, for the rules and for the model that selects."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hafiza.context.facts.forgetting import Hider
from hafiza.context.facts.records import fact_id, record
from hafiza.context.facts.statements import Sentence, own_sentences, role_play_in, statement_in
from hafiza.core.messages import text_of
from hafiza.sessions.history import logged
from hafiza.stores.protocols.facts import StoredFact
from hafiza.stores.protocols.sessions import SessionInfo, SessionStore

_PAGE = 128
# A role play is taken to be over once this many messages have followed the one that began it.
_ROLE_PLAY_MESSAGES = 40


class Said(NamedTuple):
    """A message of the user's, and the sentences in it that could be facts."""

    session: SessionInfo
    seq: int
    at: float
    text: str
    sentences: Sequence[Sentence]

    def by_rules(self, sentence: Sentence) -> StoredFact | None:
        statement = statement_in(sentence.plain)
        tenant, user = self.session.tenant, self.session.user
        return statement and record(tenant, user, sentence.text, statement, self.at, self.seq)

    def picks(self) -> list[StoredFact]:
        return [fact for sentence in self.sentences if (fact := self.by_rules(sentence))]


def said_in(
    store: SessionStore, session: SessionInfo, after: int, through: int, hider: Hider
) -> Iterator[Said]:
    """The user's messages above `after` and up to `through`. No other role is ever a source.

    Where several people write under their names, only the one with the user's name is the user.
    """
    place, role_play_until = max(after - _ROLE_PLAY_MESSAGES, 0), 0
    while place < through and (rows := store.read(session.key, after=place, before=through + 1, limit=_PAGE)):
        written = [item for item in logged(rows) if item.message["role"] == "user"]
        is_group = len({str(name) for item in written if (name := item.message.get("name"))}) > 1
        for seq, at, message in written:
            if is_group and str(message.get("name")).casefold() != str(session.user).casefold():
                continue
            text = text_of(message)
            if (begins := role_play_in(text)) is not None:
                role_play_until = seq + _ROLE_PLAY_MESSAGES if begins else 0
            if seq > after:
                sentences = [
                    sentence
                    for sentence in (own_sentences(text) if seq > role_play_until else ())
                    if not hider or not _is_forgotten(session, sentence.text, at, hider)
                ]
                yield Said(session, seq, at, text, sentences)
        place = rows[-1][0]


def _is_forgotten(session: SessionInfo, sentence: str, at: float, hider: Hider) -> bool:
    return fact_id(session.tenant, session.user, sentence) in hider.ids or hider.hides(sentence, at)
