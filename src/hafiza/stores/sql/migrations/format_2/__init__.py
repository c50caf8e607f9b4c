"""From format 1 to format 2. Each part spells out its own tables, so that it outlasts later changes."""

from hafiza.stores.sql.database import Transaction
from hafiza.stores.sql.migrations.format_2 import cache, documents, evidence, facts, keys, responses, sessions


def upgrade(tx: Transaction) -> None:
    for part in (sessions, cache, evidence, documents, keys, facts, responses):
        part.upgrade(tx)
