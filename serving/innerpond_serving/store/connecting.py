"""Builds the SQLAlchemy engine for a store on SQLite or on PostgreSQL."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa

_POSTGRES_LIMITS = {
    "connect_timeout": 5,
    "tcp_user_timeout": 10_000,
    # A replica that vanishes in mid-transaction must not keep a key's row locked.
    "options": "-c statement_timeout=15000 -c idle_in_transaction_session_timeout=15000",
}


def sqlite_engine(path: Path) -> sa.Engine:
    def configure(connection: Any, _: object) -> None:
        # Or one damaged byte would pass for an outage, with the row's text in the error.
        connection.text_factory = lambda data: data.decode(errors="replace")
        if not path.stat().st_size:  # it lets the file shrink, and can be set only on a new one
            connection.execute("PRAGMA auto_vacuum=INCREMENTAL")
        for pragma in ("journal_mode=WAL", "synchronous=NORMAL", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")

    url = sa.URL.create("sqlite", database=str(path))
    engine = sa.create_engine(url, connect_args={"timeout": 10}, hide_parameters=True)
    sa.event.listen(engine, "connect", configure)
    return engine


def postgres_engine(url: str, pool_size: int) -> sa.Engine:
    parsed = sa.make_url(url).set(drivername="postgresql+psycopg")
    limits = {name: value for name, value in _POSTGRES_LIMITS.items() if name not in parsed.query}
    return sa.create_engine(
        parsed, connect_args=limits, hide_parameters=True, pool_size=pool_size, pool_pre_ping=True
    )
