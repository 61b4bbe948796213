"""Reads what people write (YAML files, request options) into typed objects, with errors that point."""

import codecs
import difflib
from collections.abc import Callable, Sequence
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator
from pydantic_core import ErrorDetails

Location = Sequence[str | int]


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
        if isinstance(value, bool) and bool not in kinds and {int, float} & set(kinds):
            raise ValueError("expected a number, not true or false")
        if isinstance(value, str) and any(get_origin(kind) is Literal for kind in kinds):
            return value.strip().lower()
        return value


D = TypeVar("D", bound=Document)


def decode(data: bytes, source: str) -> str:
    """UTF-8, or whatever a byte-order mark says."""
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if utf16 else "utf-8-sig")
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
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        raise ConfigError(f"{source}, line {line}: not valid YAML: {error.problem}.{hint}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ConfigError(f"{source}: not valid YAML: {error}") from None
    if not isinstance(data, dict | None):
        raise ConfigError(f"{source}, line 1: expected `key: value` lines.")
    _refuse_repeats(root, source, set())
    return validate(kind, (defaults or {}) | (data or {}), lambda at: f"{source}, line {_line(root, at)}: ")


def validate(
    kind: type[D], data: Any, place: Callable[[Location], str] = lambda _: "", within: Location = ()
) -> D:
    try:
        return kind.model_validate(data)
    except ValidationError as invalid:
        # A misspelt key also shows up as a missing one; the misspelling is the cause.
        errors = [e for e in invalid.errors() if e["type"] == "extra_forbidden"] or invalid.errors()
        lines = [place(error["loc"]) + _explain(kind, error, within) for error in errors[:5]]
        raise ConfigError("\n".join(lines)) from None


def suggest(word: str, choices: Sequence[str]) -> str:
    close = difflib.get_close_matches(word.lower()[:100], choices, n=1, cutoff=0)
    return f"Did you mean `{close[0]}`? The choices are {', '.join(choices)}." if close else ""


def _explain(kind: type[Document], error: ErrorDetails, within: Location) -> str:
    path = ".".join(str(part)[:100] for part in (*within, *error["loc"]) if part != "[key]")
    if error["type"] == "extra_forbidden":
        return f"unknown key `{path}`. {suggest(str(error['loc'][-1]), _keys_at(kind, error['loc'][:-1]))}"
    if error["type"] == "missing":
        return f"`{path}` is required."
    message = error["msg"].removeprefix("Value error, ").rstrip(".")
    if error["type"] in ("model_type", "dict_type"):
        message = "expected keys with values"
    elif error["type"] == "tuple_type":
        message = "expected a list"
    return f"`{path}`: {message}." if path else f"{message}."


def _alternatives(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for arg in get_args(annotation) for kind in _alternatives(arg)]
    return [annotation]


def _keys_at(kind: Any, location: Location) -> list[str]:
    for part in location:
        if get_origin(kind) is None:
            kind = _alternatives(kind.model_fields[part].annotation)[0]
        else:
            kind = get_args(kind)[1 if get_origin(kind) is dict else 0]
    return list(kind.model_fields)


def _line(node: yaml.Node | None, location: Location) -> int:
    line = 1
    for part in location:
        if isinstance(node, yaml.MappingNode):
            found = [(key, value) for key, value in node.value if key.value == str(part)]
        elif isinstance(node, yaml.SequenceNode) and isinstance(part, int):
            found = [(item, item) for item in node.value[part : part + 1]]
        else:
            break
        if not found:
            break
        line, node = found[0][0].start_mark.line + 1, found[0][1]
    return line


def _refuse_repeats(node: yaml.Node | None, source: str, visited: set[int]) -> None:
    """YAML lets a repeated key silently replace the first, which loses what the user wrote."""
    if not isinstance(node, yaml.CollectionNode) or id(node) in visited:
        return
    visited.add(id(node))
    keys = set()
    for child in node.value:
        if isinstance(node, yaml.MappingNode):
            key, child = child
            if str(key.value) in keys:
                raise ConfigError(f"{source}, line {key.start_mark.line + 1}: `{key.value}` appears twice.")
            keys.add(str(key.value))
        _refuse_repeats(child, source, visited)
