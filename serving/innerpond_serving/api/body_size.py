"""Holds a body to its limits while it arrives. File data has a limit apart from the rest."""

import re

from innerpond_serving.config import ServeConfig
from innerpond_serving.errors import RequestError
from innerpond_serving.files.limits import MOST_FILES, too_many_bytes

_OPENING = re.compile(rb'"file_data"\s{0,16}:\s{0,16}"')
_LONGEST_OPENING = 64
_HEADER_BYTES = 128  # of a data URL


class PlainSize:
    """For a body that holds no files."""

    def __init__(self, config: ServeConfig) -> None:
        self.file_bytes = 0  # of what has arrived
        self._config = config

    def check_declared(self, size: int) -> None:
        self.check_rest(size)

    def check(self, body: bytearray) -> None:
        """To be called each time the body has grown."""
        self.check_rest(len(body))

    def check_rest(self, size: int) -> None:
        limit = self._config.max_body_bytes
        if size > limit:
            raise RequestError(413, "request_too_large", f"The body is over the limit of {limit} bytes.")


class FormSize(PlainSize):
    """For a form that holds one file, whose exact size is known only once the form is parsed."""

    def check_declared(self, size: int) -> None:
        if size > self._config.max_upload_bytes + self._config.max_body_bytes:
            raise too_many_bytes(self._config.max_upload_bytes)

    def check(self, body: bytearray) -> None:
        self.file_bytes = len(body)
        self.check_declared(len(body))


class ConversationSize(PlainSize):
    """For JSON in which the strings called `file_data` are files."""

    def __init__(self, config: ServeConfig) -> None:
        super().__init__(config)
        # Base64 takes a third more, and line breaks and JSON's escapes a little beyond that.
        self._most_encoded = config.max_upload_bytes * 3 // 2 + MOST_FILES * _HEADER_BYTES
        self._scanned = 0
        self._is_in_file = False

    def check_declared(self, size: int) -> None:
        if size > self._most_encoded + self._config.max_body_bytes:
            message = (
                f"The body is over the limit of {self._config.max_body_bytes} bytes, "
                f"plus {self._config.max_upload_bytes} bytes of files."
            )
            raise RequestError(413, "request_too_large", message)

    def check(self, body: bytearray) -> None:
        self._scan(body)
        if self.file_bytes > self._most_encoded:
            raise too_many_bytes(self._config.max_upload_bytes)
        self.check_rest(len(body) - self.file_bytes)

    def _scan(self, body: bytearray) -> None:
        while True:
            if self._is_in_file:
                quote = body.find(b'"', self._scanned)
                self._is_in_file = quote < 0
                end = len(body) if self._is_in_file else quote
                self.file_bytes += end - self._scanned
                self._scanned = end
            opening = _OPENING.search(body, self._scanned)
            if opening is None:
                # The next one may have begun to arrive.
                self._scanned = max(self._scanned, len(body) - _LONGEST_OPENING)
                return
            self._scanned = opening.end()
            self._is_in_file = True
