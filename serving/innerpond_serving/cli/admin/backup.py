"""`innerpond backup`: a copy of the store."""

from pathlib import Path
from typing import Annotated

import typer

from innerpond_serving.cli.flags import ConfigFlag, read_config


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write.")],
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    config: ConfigFlag = None,
) -> None:
    """Make a consistent copy of a SQLite store, even while a server is using it."""
    from innerpond_serving.store.backup import back_up

    size = back_up(read_config(config).store_url, file, may_replace=force)
    print(f"Wrote {file} ({size / 1e6:.1f} MB)")
