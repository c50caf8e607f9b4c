"""The stored facts that a caller may see."""

from hafiza.context.facts.forgetting import Hider
from hafiza.stores.protocols.facts import FactRow
from hafiza.stores.protocols.sessions import SessionRights
from hafiza.stores.protocols.store import Store


def visible_rows(store: Store, tenant: str, user: str, rights: SessionRights | None) -> list[FactRow]:
    """Anyone can claim a name, so what was said under one is no fact, and whoever does is shown none."""
    if rights and not rights.vouched:
        return []
    rows = [row for row in store.facts.read(tenant, user) if not row.scope.claimed]
    # A process that was picking while another forgot a fact may have saved it again.
    gone = Hider.of(store, tenant, user).ids if rows else ()
    return [row for row in rows if row.fact.id not in gone and (rights is None or rights.opens(row.scope))]
