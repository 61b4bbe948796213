"""The flags that several commands share, and the configuration and store that `--config` leads to."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from innerpond_serving.config import Config
    from innerpond_serving.store.database import Store

ConfigFlag = Annotated[
    Path | None, typer.Option(help="The configuration. Default: INNERPOND_CONFIG, then ./innerpond.yaml.")
]


def read_config(path: Path | None) -> "Config":
    """Says on standard error which file it uses, unless the user named it. So call it once in a command."""
    from innerpond_serving.config import find_config, load_config

    if path is None:
        found = find_config(None)
        if found:
            print(f"Using {found}", file=sys.stderr)
    return load_config(path)


def finite(number: float | None) -> float | None:
    """A callback for a float flag, which would otherwise take `nan` and `inf`."""
    if number is not None and not math.isfinite(number):
        raise typer.BadParameter("it must be a number")
    return number


def open_store(config: "Config") -> "Store":
    from innerpond_serving.store.database import Store

    return Store.open(config.store_url)
