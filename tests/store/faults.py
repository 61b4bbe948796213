"""Ways for a test's own store to fail."""

import sqlite3
from contextlib import closing, contextmanager

import sqlalchemy as sa

from innerpond_serving.store.tables import debates


@contextmanager
def locked(store):
    with closing(sqlite3.connect(store.engine.url.database)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def lose_acknowledgements(store, is_chosen):
    """A chosen commit lands and then fails. It is chosen by the statements of its transaction."""
    engine, commit, lost = store.engine, store.engine.dialect.do_commit, []

    def commit_and_fail(connection):
        commit(connection)
        statements = connection.info.pop("statements", [])
        if not is_chosen(statements):
            return
        lost.append(statements)
        if engine.name == "sqlite":
            raise sqlite3.OperationalError("the acknowledgement was lost")
        connection.cursor().execute("SELECT pg_terminate_backend(pg_backend_pid())")

    def note(connection, cursor, statement, *_):
        connection.info.setdefault("statements", []).append(statement)

    sa.event.listen(engine, "begin", lambda connection: connection.info.pop("statements", None))
    sa.event.listen(engine, "before_cursor_execute", note)
    engine.dialect.do_commit = commit_and_fail
    return lost


def reserves_money(statements):
    return any("sum(debates.reserved)" in statement for statement in statements)


def reserved(store):
    return store.read_now(lambda connection: sum(connection.scalars(sa.select(debates.c.reserved))))
