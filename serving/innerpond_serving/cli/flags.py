"""The flags that several commands share."""

import sys
from decimal import Decimal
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
    from innerpond_serving.config import find_config, load_config

    if path is None:
        found = find_config(None)
        if found:
            print(f"Using {found}", file=sys.stderr)
    return load_config(path)


def read_cap(max_cost: float) -> Decimal:
    cap = Decimal(str(max_cost))
    if not cap.is_finite():
        raise typer.BadParameter("--max-cost must be a number")
    return cap


def open_store(path: Path | None) -> "Store":
    from innerpond_serving.store.database import Store

    return Store.open(read_config(path).store or "")
