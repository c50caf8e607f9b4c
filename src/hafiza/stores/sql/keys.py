"""API keys and sign-ins in SQL."""

import time

from sqlalchemy import bindparam, delete, insert, select

from hafiza.stores.protocols.keys import ApiKey
from hafiza.stores.sql.database import Database, Transaction
from hafiza.stores.sql.tables.keys import keys, sign_ins

_k, _s = keys.c, sign_ins.c
_KEYS = select(_k.id, _k.tenant, _k.role_name, _k.user_id, _k.security, _k.name, _k.created)
_ADD = insert(keys)
_FIND = _KEYS.where(_k.secret_hash == bindparam("hashed"))
_OF_TENANT = _KEYS.where(_k.tenant == bindparam("in_tenant")).order_by(_k.created, _k.id)
_REMOVE = delete(keys).where(_k.tenant == bindparam("in_tenant"), _k.id == bindparam("key_id"))
_SIGNED_IN = _KEYS.where(
    _s.token_hash == bindparam("hashed"), _s.key_hash == _k.secret_hash, _s.expires > bindparam("now")
)
_SIGN_IN = insert(sign_ins)
_SIGN_OUT = delete(sign_ins).where(_s.token_hash == bindparam("hashed"))
_REMOVE_EXPIRED = delete(sign_ins).where(_s.expires <= bindparam("now"))


class SqlKeys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, hashed: str, key: ApiKey) -> None:
        self._database.write(
            lambda tx: tx.change(
                _ADD,
                secret_hash=hashed,
                id=key.id,
                tenant=key.tenant,
                role_name=key.role,
                user_id=key.user,
                security=key.security,
                name=key.name,
                created=key.created,
            )
        )

    def find(self, hashed: str) -> ApiKey | None:
        rows = self._database.rows(_FIND, hashed=hashed)
        return ApiKey(*rows[0]) if rows else None

    def of_tenant(self, tenant: str) -> list[ApiKey]:
        return [ApiKey(*row) for row in self._database.rows(_OF_TENANT, in_tenant=tenant)]

    def remove(self, tenant: str, id: str) -> bool:
        return self._database.write(lambda tx: tx.change(_REMOVE, in_tenant=tenant, key_id=id)) > 0

    def add_sign_in(self, hashed: str, key_hashed: str, expires: float) -> None:
        def work(tx: Transaction) -> None:
            tx.change(_REMOVE_EXPIRED, now=time.time())
            if tx.rows(_FIND, hashed=key_hashed):
                tx.change(_SIGN_IN, token_hash=hashed, key_hash=key_hashed, expires=expires)

        self._database.write(work)

    def find_sign_in(self, hashed: str) -> ApiKey | None:
        rows = self._database.rows(_SIGNED_IN, hashed=hashed, now=time.time())
        return ApiKey(*rows[0]) if rows else None

    def remove_sign_in(self, hashed: str) -> None:
        self._database.write(lambda tx: tx.change(_SIGN_OUT, hashed=hashed))
