"""Reads what people write (YAML files, request options) into typed objects, with errors that say where."""

import codecs
import difflib
from collections.abc import Callable, Sequence
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator
from pydantic_core import ErrorDetails

Location = Sequence[str | int]  # the keys and indexes that lead to a value

_MAX_ERRORS_SHOWN = 5
_MAX_KEY_CHARS = 100


class ConfigError(Exception):
    """Something the user wrote or set up is wrong. The message says what, and how to mend it."""


class Document(BaseModel):
    """Refuses unknown keys, and forgives the letter case of a fixed choice."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)

    @field_validator("*", mode="before")
    @classmethod
    def _tidy(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields[info.field_name or ""]
        if value is None and not field.is_required():
            return field.get_default(call_default_factory=True)
        kinds = _alternatives(field.annotation)
        if isinstance(value, bool) and bool not in kinds and (int in kinds or float in kinds):
            raise ValueError("expected a number, not true or false")
        if isinstance(value, str) and any(get_origin(kind) is Literal for kind in kinds):
            return value.strip().lower()
        return value


D = TypeVar("D", bound=Document)


def decode(data: bytes, source: str, errors: str = "strict") -> str:
    """UTF-8, or whatever a byte-order mark says."""
    encoding = "utf-8-sig"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    try:
        return data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{source}, line {line}: this is not UTF-8 text. Save it as UTF-8.") from None


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes(), str(path))
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None


def load_yaml(kind: type[D], text: str, source: str, defaults: dict[str, Any] | None = None) -> D:
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        data = yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_explain_syntax(error, source)) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ConfigError(f"{source}: not valid YAML: {error}") from None
    if not isinstance(data, dict | None):
        raise ConfigError(f"{source}, line 1: expected `key: value` lines.")
    _refuse_repeats(root, source, set())

    def place(location: Location) -> str:
        return f"{source}, line {_line(root, location)}: "

    return validate(kind, (defaults or {}) | (data or {}), place)


def validate(
    kind: type[D], data: Any, place: Callable[[Location], str] = lambda _: "", within: Location = ()
) -> D:
    """Raises `ConfigError`, whose lines begin with `place(location)` and put `within` before the key."""
    try:
        return kind.model_validate(data)
    except ValidationError as invalid:
        # A misspelt key also shows up as a missing one; the misspelling is the cause.
        unknown_keys = [error for error in invalid.errors() if error["type"] == "extra_forbidden"]
        errors = unknown_keys or invalid.errors()
        lines = [place(error["loc"]) + _explain(kind, error, within) for error in errors[:_MAX_ERRORS_SHOWN]]
        raise ConfigError("\n".join(lines)) from None


def suggest(word: str, choices: Sequence[str]) -> str:
    closest = difflib.get_close_matches(word.lower()[:_MAX_KEY_CHARS], choices, n=1, cutoff=0)
    if not closest:
        return ""
    return f"Did you mean `{closest[0]}`? The choices are {', '.join(choices)}."


def _explain_syntax(error: yaml.MarkedYAMLError, source: str) -> str:
    line = 1
    if error.problem_mark:
        line = error.problem_mark.line + 1
    message = f"{source}, line {line}: not valid YAML: {error.problem}."
    if "'\\t'" in str(error.problem):
        message += " Indent with spaces, not tabs."
    return message


def _explain(kind: type[Document], error: ErrorDetails, within: Location) -> str:
    location = error["loc"]
    path = ".".join(str(part)[:_MAX_KEY_CHARS] for part in (*within, *location) if part != "[key]")
    if error["type"] == "extra_forbidden":
        known_keys = _keys_at(kind, location[:-1])
        return f"unknown key `{path}`. {suggest(str(location[-1]), known_keys)}"
    if error["type"] == "missing":
        return f"`{path}` is required."
    if error["type"] in ("model_type", "dict_type"):
        message = "expected keys with values"
    elif error["type"] == "tuple_type":
        message = "expected a list"
    else:
        message = error["msg"].removeprefix("Value error, ").rstrip(".")
    if not path:
        return f"{message}."
    return f"`{path}`: {message}."


def _alternatives(annotation: Any) -> list[Any]:
    """The types that an annotation allows, with unions and `Annotated` unwrapped."""
    if get_origin(annotation) is Annotated:
        return _alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for arg in get_args(annotation) for kind in _alternatives(arg)]
    return [annotation]


def _keys_at(kind: Any, location: Location) -> list[str]:
    """The keys that the document at this location takes."""
    for part in location:
        container = get_origin(kind)
        if container is None:  # a document
            kind = _alternatives(kind.model_fields[part].annotation)[0]
        elif container is dict:
            kind = get_args(kind)[1]
        else:  # a list or a tuple
            kind = get_args(kind)[0]
    return list(kind.model_fields)


def _line(node: yaml.Node | None, location: Location) -> int:
    """The line of the location or, if the file lacks it, of its nearest parent."""
    line = 1
    for part in location:
        if isinstance(node, yaml.MappingNode):
            entries = [(key, value) for key, value in node.value if key.value == str(part)]
            if not entries:
                break
            key, node = entries[0]
            line = key.start_mark.line + 1
        elif isinstance(node, yaml.SequenceNode) and isinstance(part, int) and 0 <= part < len(node.value):
            item = node.value[part]
            line = item.start_mark.line + 1
            node = item
        else:
            break
    return line


def _refuse_repeats(node: yaml.Node | None, source: str, visited: set[int]) -> None:
    """YAML lets a repeated key silently replace the first, which loses what the user wrote."""
    if not isinstance(node, yaml.CollectionNode) or id(node) in visited:
        return
    visited.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _refuse_repeats(item, source, visited)
        return
    keys = set()
    for key, value in node.value:
        if str(key.value) in keys:
            raise ConfigError(f"{source}, line {key.start_mark.line + 1}: `{key.value}` appears twice.")
        keys.add(str(key.value))
        _refuse_repeats(value, source, visited)
