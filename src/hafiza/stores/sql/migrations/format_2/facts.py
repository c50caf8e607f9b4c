"""Format 2's changes to the tables of facts."""

from hafiza.stores.sql.database import Transaction


def upgrade(tx: Transaction) -> None:
    pass
