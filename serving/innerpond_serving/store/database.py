"""The debate store. Its methods block: from an event loop, call them through `Store.run`."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import alembic.command
import alembic.config
import sqlalchemy as sa
from alembic.util import CommandError
from filelock import FileLock

from innerpond.documents import ConfigError
from innerpond.events import Event
from innerpond_serving.store import codec
from innerpond_serving.store.tables import debates, events

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Listing:
    id: str
    created_at: float
    status: str
    panel: str | None
    title: str
    cost_usd: str
    tokens: int


class Store:
    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        self._thread = ThreadPoolExecutor(1, "store")  # SQLite has one writer anyway

    @classmethod
    def open(cls, url: str) -> Self:
        """Creates the store, or brings its schema up to date."""
        path = Path(url.removeprefix("sqlite:///"))
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)), connect_args={"timeout": 10}, hide_parameters=True
        )
        sa.event.listen(engine, "connect", _configure_sqlite)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                path.touch(mode=0o600)  # transcripts are private
            with FileLock(f"{path}.lock"), engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")  # or a crash could leave half a migration
                settings = alembic.config.Config(attributes={"connection": connection})
                settings.set_main_option("script_location", "innerpond_serving.store:migrations")
                alembic.command.upgrade(settings, "head")
        except CommandError as error:
            raise ConfigError(f"{path} was written by a newer InnerPond. Upgrade to open it.") from error
        except (OSError, sa.exc.DBAPIError) as error:
            cause = getattr(error, "orig", None) or getattr(error, "strerror", error)
            raise ConfigError(
                f"Cannot open the store {path}: {cause}. Set `store` or INNERPOND_HOME."
            ) from error
        return cls(engine)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        self.engine.dispose()

    async def run(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def append(
        self, debate_id: str, first: int, log: Sequence[tuple[float, Event]], row: Mapping[str, Any]
    ) -> None:
        """Adds timed events, numbered from `first`, and sets the debate's row to match."""
        lines = [
            {
                "debate_id": debate_id,
                "seq": seq,
                "at": at,
                "version": codec.VERSION,
                "data": codec.encode(event),
            }
            for seq, (at, event) in enumerate(log, first)
        ]
        with self.engine.begin() as connection:
            if first == 0:
                connection.execute(debates.insert(), {"id": debate_id, **row})
            else:
                connection.execute(debates.update().where(debates.c.id == debate_id), row)
            connection.execute(events.insert(), lines)

    def recent(self, limit: int | None) -> list[Listing]:
        with self.engine.connect() as connection:
            rows = connection.execute(debates.select().order_by(debates.c.created_at.desc()).limit(limit))
            return [Listing(*row) for row in rows]

    def ids_starting(self, prefix: str) -> list[str]:
        query = sa.select(debates.c.id).where(debates.c.id.startswith(prefix, autoescape=True)).limit(2)
        with self.engine.connect() as connection:
            return list(connection.scalars(query))

    def read(self, debate_id: str) -> list[Event]:
        query = sa.select(events.c.version, events.c.data).where(events.c.debate_id == debate_id)
        with self.engine.connect() as connection:
            rows = connection.execute(query.order_by(events.c.seq)).all()
        if any(version > codec.VERSION for version, _ in rows):
            raise ConfigError(f"Debate {debate_id} was written by a newer InnerPond. Upgrade to read it.")
        return [codec.decode(data) for _, data in rows]

    def delete(self, debate_id: str) -> None:
        with self.engine.begin() as connection:
            connection.execute(debates.delete().where(debates.c.id == debate_id))


def _configure_sqlite(connection: Any, _: object) -> None:
    for pragma in ("journal_mode=WAL", "synchronous=NORMAL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
