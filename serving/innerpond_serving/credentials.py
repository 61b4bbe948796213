"""The secrets that a server takes from its environment, and those that it derives from them."""

import base64
import hmac
import os

from innerpond.validation import ConfigError

KEY_VARIABLE = "INNERPOND_API_KEY"
WEBHOOK_VARIABLE = "INNERPOND_WEBHOOK_KEY"


def administrators_key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


def check_api_key(variable: str, key: str) -> None:
    """Refuses a key that no HTTP header could carry. The error names the variable, and never the key."""
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{variable} holds a character that no API key has. Copy the key again.")


def webhook_secret(tenant: str, salt: str) -> str | None:
    """The tenant's signing secret. It is derived, so the store never holds it. None if there is no key."""
    key = os.environ.get(WEBHOOK_VARIABLE, "").strip() or administrators_key()
    if not key:
        return None
    digest = hmac.digest(key.encode(), f"webhook {salt} {tenant}".encode(), "sha256")
    return f"whsec_{base64.b64encode(digest).decode()}"
