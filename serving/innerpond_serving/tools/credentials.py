"""The environment variables that one tool server is given, and how they are kept out of what it says."""

import os
import re
from collections.abc import Iterable

from innerpond.validation import ConfigError
from innerpond_serving.credentials import check_api_key
from innerpond_serving.upstreams import ToolServerConfig

_SECRET_NAME = re.compile("AUTH|KEY|TOKEN|SECRET|COOKIE|PASS|CREDENTIAL|DSN")
_URL_WITH_SECRET = re.compile(r"://\S*[@?]")
_SHORTEST_SECRET = 6  # hiding a value such as "1" would garble every result


class Credentials:
    """Reads a server's variables, and raises `ConfigError` if one is missing."""

    def __init__(self, server: str, entry: ToolServerConfig) -> None:
        self.variables = {name: _value(server, name) for name in entry.env}
        self.key = ""
        if entry.api_key_env:
            self.key = _value(server, entry.api_key_env)
            check_api_key(entry.api_key_env, self.key)
            self.variables[entry.api_key_env] = self.key
        self._secrets = [
            value
            for name, value in self.variables.items()
            if value == self.key or _SECRET_NAME.search(name) or _URL_WITH_SECRET.search(value)
        ]

    def hide_in_result(self, text: str) -> str:
        """Hides only the secrets. A setting such as a folder or a time zone may be part of the evidence."""
        return _without(self._secrets, text)

    def hide_in_error(self, text: str) -> str:
        return _without(self.variables.values(), text)


def _value(server: str, variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value:
        raise ConfigError(f"Tool server `{server}` needs the environment variable {variable}. Set it.")
    return value


def _without(values: Iterable[str], text: str) -> str:
    for value in sorted(values, key=len, reverse=True):  # one may contain another
        if len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, "[hidden]")
    return text
