"""Is the ledger of usage exact after a crash, and how quick is a month's report over a million calls?

tests/with-postgres python -m benchmarks.operations.usage    (alone, it measures only SQLite)
"""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import sqlalchemy as sa

from benchmarks.operations import usage_month, usage_under_load


@contextmanager
def fresh_stores() -> Iterator[tuple[Path, dict[str, str]]]:
    """A folder, and the URL of an empty store of each kind."""
    with ExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        urls = {"SQLite": f"sqlite:///{folder}/debates.db"}
        server = os.environ.get("INNERPOND_TEST_POSTGRES")
        if server:
            url = sa.make_url(server)
            name = f"usage_{uuid.uuid4().hex}"
            engine = sa.create_engine(
                url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
            )
            connection = exits.enter_context(engine.connect())
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
            exits.callback(connection.exec_driver_sql, f"DROP DATABASE {name} WITH (FORCE)")
            urls["PostgreSQL"] = url.set(database=name).render_as_string(hide_password=False)
        yield folder, urls


def main() -> None:
    with fresh_stores() as (folder, urls):
        are_exact = [usage_under_load.measure(folder, kind, url) for kind, url in urls.items()]
    with fresh_stores() as (_, urls):
        are_exact.append(usage_month.measure(urls))
    if not all(are_exact):
        raise SystemExit("The ledger differs from the receipts.")


if __name__ == "__main__":
    main()
