"""The names of the Ray Serve applications."""

GATEWAY = "innerpond"


def engine_name(endpoint: str) -> str:
    return f"engine-{endpoint}"
