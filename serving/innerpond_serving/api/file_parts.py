"""Reads the content parts `file` and `input_file`, which both APIs take."""

import binascii
from collections.abc import Iterator
from typing import Any

from innerpond_serving.errors import RequestError
from innerpond_serving.request import FilePart, InlineFile, UploadedFile

_SLICE = 1 << 20  # decoded at a time, since no other thread can run meanwhile
_LONGEST_HEADER = 1000  # of a data URL


def is_file_part(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in ("file", "input_file")


def files_in(messages: list[Any]) -> tuple[FilePart, ...]:
    files = []
    for number, role, fields in _file_fields(messages):
        try:
            if role != "user":
                raise ValueError("only a user message may hold a file")
            files.append(_file(fields))
        except ValueError as error:
            raise _refusal(f"messages.{number}.content", error) from None
    return tuple(files)


def decode_in_place(body: Any) -> None:
    """Turns each part's `file_data` into bytes, so that a thread can do it for a large body."""
    for name in ("messages", "input"):
        messages = body.get(name) if isinstance(body, dict) else None
        if not isinstance(messages, list):
            continue
        for number, _, fields in _file_fields(messages):
            if isinstance(fields.get("file_data"), str):
                try:
                    fields["file_data"] = _decoded(fields["file_data"])
                except ValueError as error:
                    raise _refusal(f"{name}.{number}.content", error) from None


def _file_fields(messages: list[Any]) -> Iterator[tuple[int, Any, dict[str, Any]]]:
    """For each file part: its message's number and role, and its fields."""
    for number, message in enumerate(messages):
        content = message.get("content") if isinstance(message, dict) else None
        if not isinstance(content, list):
            continue
        for part in filter(is_file_part, content):
            nested = part.get("file")  # chat completions nest them, and responses do not
            yield number, message.get("role"), nested if isinstance(nested, dict) else part


def _file(fields: dict[str, Any]) -> FilePart:
    if fields.get("file_url"):
        raise ValueError(
            "`file_url` is not supported, since this server fetches nothing. "
            "Upload the file, or send it as `file_data`"
        )
    file_id = fields.get("file_id")
    data = fields.get("file_data")
    if isinstance(file_id, str) and file_id and not data:
        return UploadedFile(file_id)
    if file_id or not isinstance(data, str | bytes):
        raise ValueError("a file part needs either a `file_id`, or `file_data` and a `filename`")
    name = fields.get("filename")
    if not isinstance(name, str):
        raise ValueError("`file_data` needs a `filename`")
    return InlineFile.named(name, _decoded(data) if isinstance(data, str) else data)


def _decoded(text: str) -> bytes:
    """From a data URL, or from bare base64. Either may be broken into lines."""
    first = 0
    if text.startswith("data:"):
        header, _, _ = text[:_LONGEST_HEADER].partition(",")
        if not header.endswith(";base64"):
            raise ValueError("a data URL in `file_data` must be in base64")
        first = len(header) + 1
    pieces = []
    rest = ""
    try:
        for start in range(first, len(text), _SLICE):
            digits = rest + "".join(text[start : start + _SLICE].split())
            whole = len(digits) - len(digits) % 4
            pieces.append(binascii.a2b_base64(digits[:whole], strict_mode=True))
            rest = digits[whole:]
        if rest:  # its padding was left out
            pieces.append(binascii.a2b_base64(rest.ljust(4, "="), strict_mode=True))
    except ValueError:
        raise ValueError("`file_data` must be base64, bare or in a data URL") from None
    return b"".join(pieces)


def _refusal(param: str, cause: ValueError) -> RequestError:
    return RequestError(400, "invalid_value", f"`{param}`: {cause}.", param)
