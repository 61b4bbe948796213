"""Runs debates from Python. Only the names in `__all__` are public."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from innerpond_serving.errors import RequestError
    from innerpond_serving.pond import Pond, open_pond

__all__ = ["Pond", "RequestError", "open_pond"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts quickly.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from innerpond_serving import pond

    return getattr(pond, name)
