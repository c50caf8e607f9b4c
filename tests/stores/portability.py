"""Compiles statements for Oracle and holds them to its documented restrictions. It runs nothing.

The sources are the SQL Language Reference (reserved words, data type comparison rules, FOR UPDATE, CREATE
INDEX) and python-oracledb's guide to binds.
"""

import re
from contextlib import contextmanager

from sqlalchemy import BindParameter, CompoundSelect, Join, LargeBinary, Select, TextClause, exc
from sqlalchemy.dialects.oracle.oracledb import OracleDialect_oracledb
from sqlalchemy.schema import ExecutableDDLElement
from sqlalchemy.sql import functions, operators, visitors
from sqlalchemy.sql.elements import BinaryExpression

from hafiza.stores.sql.postgres_link import PipelinedLink
from hafiza.stores.sql.tables.columns import Vector

ORACLE = OracleDialect_oracledb()
_RESERVED = """
ACCESS ADD ALL ALTER AND ANY AS ASC AUDIT BETWEEN BY CHAR CHECK CLUSTER COLUMN COLUMN_VALUE COMMENT COMPRESS
CONNECT CREATE CURRENT DATE DECIMAL DEFAULT DELETE DESC DISTINCT DROP ELSE EXCLUSIVE EXISTS FILE FLOAT FOR
FROM GRANT GROUP HAVING IDENTIFIED IMMEDIATE IN INCREMENT INDEX INITIAL INSERT INTEGER INTERSECT INTO IS
LEVEL LIKE LOCK LONG MAXEXTENTS MINUS MLSLABEL MODE MODIFY NESTED_TABLE_ID NOAUDIT NOCOMPRESS NOT NOWAIT
NULL NUMBER OF OFFLINE ON ONLINE OPTION OR ORDER PCTFREE PRIOR PUBLIC RAW RENAME RESOURCE REVOKE ROW ROWID
ROWNUM ROWS SELECT SESSION SET SHARE SIZE SMALLINT START SUCCESSFUL SYNONYM SYSDATE TABLE THEN TO TRIGGER
UID UNION UNIQUE UPDATE USER VALIDATE VALUES VARCHAR VARCHAR2 VIEW WHENEVER WHERE WITH
"""
RESERVED = frozenset(_RESERVED.split())
_FUNCTIONS = {
    "avg",
    "coalesce",
    "count",
    "length",
    "lower",
    "max",
    "min",
    "row_number",
    "sum",
    "vector_distance",
}


def is_lob(expression):
    return isinstance(getattr(expression, "type", None), LargeBinary | type(Vector))


def faults(statement, binds):
    """What Oracle would refuse, or would not keep as it was given."""
    try:
        compiled = statement.compile(dialect=ORACLE, column_keys=list(binds))
    except exc.CompileError as error:
        return [str(error)]
    given = {name: bind.value for bind, name in compiled.bind_names.items()} | dict(binds)
    found = [
        f"the bind {name} is a reserved word"
        for name in re.findall(r":(\w+)", str(compiled))
        if name.upper() in RESERVED
    ]
    found += [
        f"{name} is empty, which Oracle reads as NULL"
        for name, value in given.items()
        if isinstance(value, str | bytes) and not value
    ]
    for part in visitors.iterate(statement):
        found += _faults_of(part, given)
    return [f"{fault}, in: {compiled}" for fault in found]


def _faults_of(part, given):
    if isinstance(part, BinaryExpression):
        if part.operator not in (operators.is_, operators.is_not) and (
            is_lob(part.left) or is_lob(part.right)
        ):
            yield "a LOB is compared"
    elif isinstance(part, functions.Function):
        if part.name.lower() not in _FUNCTIONS:
            yield f"the function {part.name} is not known to be Oracle's"
        for argument in part.clauses:
            if part.name in ("max", "min", "count") and is_lob(argument):
                yield "a LOB is aggregated"
            if isinstance(argument, BindParameter) and given.get(argument.key, 0) is None:
                yield f"None is bound as text in {part.name}, without a CAST"
    elif isinstance(part, Join):
        if part.isouter and any(isinstance(inner, Select) for inner in visitors.iterate(part.onclause)):
            yield "an outer join's condition holds a subquery"
    elif isinstance(part, CompoundSelect):
        if part.keyword.value != "UNION ALL" and any(map(is_lob, part.selected_columns)):
            yield "a LOB is in a set operation"
    elif isinstance(part, Select):
        keys = [
            *part._group_by_clauses,
            *part._order_by_clauses,
            *(part.selected_columns if part._distinct else ()),
        ]
        if any(is_lob(getattr(key, "element", key)) for key in keys):
            yield "a LOB is sorted or grouped"
        if any(
            isinstance(inner, BindParameter)
            for key in part._group_by_clauses
            for inner in visitors.iterate(key)
        ):
            yield "GROUP BY holds a bind"
        if part._for_update_arg is not None and (part._limit_clause is not None or part._distinct):
            yield "FOR UPDATE goes with a row limit or DISTINCT"


@contextmanager
def checked_for_oracle(monkeypatch):
    """Every shared statement that runs on PostgreSQL meanwhile must also suit Oracle."""
    ran = {}

    def note(statement, binds):
        blanks = tuple(name for name, value in binds.items() if value is None or value in ("", b""))
        ran.setdefault((statement, tuple(binds), blanks), binds)

    def watch(name):
        method = getattr(PipelinedLink, name)

        def watched(link, statement, /, *rows, **binds):
            for one in rows[0] if rows else [binds]:
                note(statement, one)
            return method(link, statement, *rows, **binds)

        monkeypatch.setattr(PipelinedLink, name, watched)

    for name in ("rows", "change", "many"):
        watch(name)
    yield
    found = [
        fault
        for (statement, _, _), binds in list(ran.items())
        if not isinstance(statement, TextClause | ExecutableDDLElement)
        for fault in faults(statement, binds)
    ]
    assert not found, "these would fail on Oracle:\n" + "\n".join(found)
