"""The secrets that a server takes from its environment, and those that it derives from them."""

import base64
import hmac
import os

KEY_VARIABLE = "INNERPOND_API_KEY"
WEBHOOK_VARIABLE = "INNERPOND_WEBHOOK_KEY"


def administrators_key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


def webhook_secret(tenant: str, salt: str) -> str | None:
    """Derived, so that the store never holds it. None if there is no key to derive it from."""
    key = os.environ.get(WEBHOOK_VARIABLE, "").strip() or administrators_key()
    if not key:
        return None
    digest = hmac.digest(key.encode(), f"webhook {salt} {tenant}".encode(), "sha256")
    return f"whsec_{base64.b64encode(digest).decode()}"
