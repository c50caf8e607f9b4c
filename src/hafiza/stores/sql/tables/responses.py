"""The table of responses that a later request may name."""

from sqlalchemy import Column, Index, LargeBinary, Table

from hafiza.stores.sql.tables.columns import Digest, Name, Time, metadata, primary, required

responses = Table(
    "hafiza_responses",
    metadata,
    primary("id", Digest),
    required("tenant", Name),
    Column("user_id", Name),
    required("expires", Time),
    required("body", LargeBinary),
    Index("hafiza_responses_owner", "tenant", "user_id"),
    Index("hafiza_responses_expiry", "expires"),
)
