"""The tables by which work under way learns of an invalidation or an erasure."""

from sqlalchemy import (
    BigInteger,
    Integer,
    LargeBinary,
    Table,
)

from hafiza.stores.sql.tables.columns import Digest, Time, metadata, primary, required

# A tenant's cache writes take turns at its row here. The row holds no name, so it outlives erasure.
clocks = Table(
    "hafiza_clocks",
    metadata,
    primary("tenant_hash", Digest),
    required("stored", BigInteger),
    required("epoch", BigInteger),
)


withdrawals = Table(
    "hafiza_withdrawals",
    metadata,
    primary("tenant_hash", Digest),
    primary("epoch", BigInteger),
    required("labels", LargeBinary),
    required("erasure", Integer),
    required("created", Time),
)
