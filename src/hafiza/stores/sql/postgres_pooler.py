"""Connecting through a pooler, such as PgBouncer, that lends a server connection for one transaction.

Such a connection must keep nothing on the server: no prepared statement, and no setting of the session.
"""

import os
import re
from typing import Any

import psycopg

from hafiza.errors import SettingsError
from hafiza.stores.sql.postgres_link import ADAPTERS, Wire, local_settings

_WORD = re.compile(r"(?:\\.|\S)+")
_SETTING = re.compile(r"(?:-c|--)([\w.-]+)=(.*)")


def connect(parameters: dict[str, Any], timeout: float) -> Wire:
    options = parameters.get("options", os.environ.get("PGOPTIONS", ""))
    try:
        wire, refused = Wire.connect(autocommit=True, context=ADAPTERS, **parameters), False
    except psycopg.OperationalError as error:
        if not options or "unsupported startup parameter" not in str(error):
            raise
        parameters = parameters | {"options": ""}
        wire, refused = Wire.connect(autocommit=True, context=ADAPTERS, **parameters), True
    try:
        wire.timeout = timeout
        # A pooler makes up the process id that it announces, since it has no one process to name.
        [(pid,)] = wire.execute("SELECT pg_backend_pid()").fetchall()
        if refused or pid != wire.info.backend_pid:
            wire.prepare_threshold = None
            # Even if it took them, since a pooler can be set to drop them in silence.
            if settings := _settings_in(options):
                wire.settings = local_settings(settings)
    except BaseException:
        wire.close()
        raise
    return wire


def _settings_in(options: str) -> dict[str, str]:
    words, settings = (re.sub(r"\\(.)", r"\1", word) for word in _WORD.findall(options)), {}
    for word in words:
        if not (setting := _SETTING.fullmatch(word + next(words, "") if word == "-c" else word)):
            raise SettingsError("behind a pooler, each of PostgreSQL's options must be written -c name=value")
        settings[setting[1].replace("-", "_")] = setting[2]
    return settings
