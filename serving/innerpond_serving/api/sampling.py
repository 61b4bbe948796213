"""Reads a request's sampling parameters and effort. One that makes no sense is left out, and named."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from innerpond.model import Effort

_Share = Annotated[float, Field(ge=0, le=1)]
_Penalty = Annotated[float, Field(ge=-2, le=2)]
_Biases = Annotated[dict[str, Annotated[float, Field(ge=-100, le=100)]], Field(max_length=1024)]

# Each parameter's type, and the value at which it changes nothing. Many clients always send those.
_PARAMETERS: dict[str, tuple[TypeAdapter[Any], object]] = {
    "top_p": (TypeAdapter(_Share), 1),
    "top_k": (TypeAdapter(Annotated[int, Field(ge=0, lt=1 << 31)]), -1),
    "min_p": (TypeAdapter(_Share), 0),
    "seed": (TypeAdapter(Annotated[int, Field(ge=-(1 << 63), lt=1 << 63)]), None),
    "presence_penalty": (TypeAdapter(_Penalty), 0),
    "frequency_penalty": (TypeAdapter(_Penalty), 0),
    "repetition_penalty": (TypeAdapter(Annotated[float, Field(ge=0, le=100)]), 1),
    "logit_bias": (TypeAdapter(_Biases), {}),
}
_EFFORTS: dict[str, Effort | None] = {
    "none": "none",
    "minimal": "none",
    "low": "low",
    "medium": "medium",
    "high": "high",
    "xhigh": "high",
    "max": "high",
    "default": None,
    "auto": None,
    "": None,
}


@dataclass(frozen=True, slots=True)
class Sampling:
    """What a request asks of the model that writes its answer."""

    parameters: Mapping[str, Any]
    effort: Effort | None
    notes: tuple[str, ...]  # for `degraded`


def sampling_of(body: Mapping[str, Any]) -> Sampling:
    parameters = {}
    invalid = []
    for name, (kind, neutral) in _PARAMETERS.items():
        if body.get(name) in (None, neutral, []):
            continue
        try:
            parameters[name] = kind.validate_python(body[name])
        except ValidationError:
            invalid.append(name)

    effort = str(body.get("reasoning_effort") or "").lower()
    if effort not in _EFFORTS:
        invalid.append("reasoning_effort")
    notes = [f"`{name}` was not applied, since it cannot have that value." for name in invalid]
    if body.get("logprobs"):
        notes.append("`logprobs` cannot be given.")
    return Sampling(parameters, _EFFORTS.get(effort), tuple(notes))
