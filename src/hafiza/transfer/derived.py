"""Restoring what an export holds besides messages and documents: summaries and facts."""

from collections import Counter
from dataclasses import replace
from functools import cached_property

import msgspec

from hafiza.context.facts.records import fact_id
from hafiza.memory import Memory
from hafiza.stores.protocols.facts import StoredFact
from hafiza.stores.protocols.sessions import SessionInfo, SessionKey, Summary
from hafiza.transfer.export_format import Derived, UserLine
from hafiza.transfer.exporter import pages
from hafiza.transfer.formats.conversation import Omission
from hafiza.transfer.stage import Chat, StagedSource

_OTHER_MESSAGES = "the session here has other messages"
_KNOWN, _FORGOTTEN = Omission("fact", "already there"), Omission("fact", "forgotten here")


class Restorer:
    """It counts what it writes in `imported`, and the rest in `left_out`. `tenant` replaces the source's."""

    def __init__(
        self,
        memory: Memory,
        stage: StagedSource,
        tenant: str | None,
        imported: Counter[str],
        left_out: Counter[Omission],
    ) -> None:
        self._memory, self._store, self._stage, self._tenant = memory, memory.store, stage, tenant
        self._imported, self._left_out = imported, left_out

    def restore_user(self, line: UserLine) -> None:
        """Between adding a fact and forgetting it, the later counts, whichever store it was done in."""
        tenant, user, facts = self._tenant or line.tenant, line.user, self._store.facts
        forgotten = {one.id: one.at for one in facts.forgotten(tenant, user)}
        added = {
            (row.fact.id, row.scope.security): row.fact.at
            for row in facts.read(tenant, user)
            if row.session is None
        }
        for one in line.forgotten:
            if one.id not in forgotten and not any(
                id == one.id and at > one.at for (id, _), at in added.items()
            ):
                facts.forget(tenant, user, one)
                # That also takes it out of the summaries and indexes that were here before.
                self._memory.facts.forget(one.id, tenant=tenant, user=user)
                self._imported["forgotten fact"] += 1
        for given in line.added:
            fact = self._renamed(given.fact)
            if fact.at <= forgotten.get(fact.id, -1):
                self._left_out[_FORGOTTEN] += 1
            elif fact.at <= added.get((fact.id, given.security), -1):
                self._left_out[_KNOWN] += 1
            else:
                facts.add(tenant, user, fact, given.security)
                self._imported["fact"] += 1

    def restore_session(self, chat: Chat, key: SessionKey) -> None:
        """Each holds only if the session starts with the very messages that it was made from."""
        if not (head := self._store.sessions.head(key)):
            return
        rows = (row for page in pages(self._store.sessions, head[0]) for row in page)
        numbers = [0]
        for (seq, _, body), (_, wanted) in zip(rows, self._stage.messages(chat), strict=False):
            if body != wanted:
                break
            numbers.append(seq)
        derived = self._stage.derived(chat)
        self._restore_summaries(head[0], derived.summaries, numbers, head[1].through if head[1] else 0)
        if derived.picked and key.user and not head[0].claimed:
            self._restore_facts(head[0], key.user, derived, numbers)

    def _restore_summaries(
        self, session: SessionInfo, summaries: list[Summary], numbers: list[int], previous: int
    ) -> None:
        for summary in sorted(summaries, key=lambda one: one.through):
            if not 0 < summary.through < len(numbers):
                self._left_out[Omission("summary", _OTHER_MESSAGES)] += 1
            elif (through := numbers[summary.through]) > previous and self._store.sessions.save_summary(
                session, replace(summary, through=through), previous
            ):
                self._imported["summary"] += 1
                previous = through

    def _restore_facts(self, session: SessionInfo, user: str, derived: Derived, numbers: list[int]) -> None:
        store, shared = self._store.facts, len(numbers) - 1
        forgotten = {one.id for one in store.forgotten(session.tenant, user)} if derived.facts else ()
        facts = []
        for fact in map(self._renamed, derived.facts):
            if not 0 < (fact.seq or 0) <= min(shared, derived.picked):
                self._left_out[Omission("fact", _OTHER_MESSAGES)] += 1
            elif fact.id in forgotten:
                self._left_out[_FORGOTTEN] += 1
            else:
                facts.append(msgspec.structs.replace(fact, seq=numbers[fact.seq or 0]))
        done, saved = store.progress(session), set[StoredFact]()
        for stage, after, count in (
            ("picked", done.picked, derived.picked),
            ("reviewed", done.reviewed, min(derived.reviewed, derived.picked)),
        ):
            through = numbers[min(count, shared)]
            new = [fact for fact in facts if after < (fact.seq or 0) <= through]
            if through > after and store.save(session, stage, after, through, new):  # type: ignore[arg-type]
                saved.update(new)
        self._imported["fact"] += len(saved)
        self._left_out[_KNOWN] += len(facts) - len(saved)

    def _renamed(self, fact: StoredFact) -> StoredFact:
        if not (ids := self._new_ids):
            return fact
        return msgspec.structs.replace(
            fact, id=ids[fact.id], replaces=tuple(ids.get(id, id) for id in fact.replaces)
        )

    @cached_property
    def _new_ids(self) -> dict[str, str]:
        """A fact's id follows from its tenant, so it changes when that does."""
        stage, tenant = self._stage, self._tenant
        if tenant is None or stage.tenants == {tenant}:
            return {}
        owned = [
            (chat.user, fact)
            for chat in stage.chats
            if chat.has_derived
            for fact in stage.derived(chat).facts
        ]
        owned += [(line.user, one.fact) for line in stage.in_order(UserLine) for one in line.added]
        return {fact.id: fact_id(tenant, user, fact.text) for user, fact in owned}
