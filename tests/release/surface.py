"""Lists what programs may rely on: routes, flags, keys, metrics and public names."""

import dataclasses
import inspect
import typing

import typer.main
from pydantic import BaseModel

import innerpond
import innerpond_serving
from innerpond import events
from innerpond_serving import cluster
from innerpond_serving.api.app import build_app
from innerpond_serving.api.openapi import describe
from innerpond_serving.cli.main import app as command_line
from innerpond_serving.config import Config
from innerpond_serving.telemetry.metrics import Metrics


def surface():
    lines = [*routes(), *flags(typer.main.get_command(command_line), "innerpond"), *metrics(), *names()]
    for label, model in (("config", Config), ("panel", innerpond.Panel)):
        schema = model.model_json_schema()
        lines += keys(label, schema, schema["$defs"])
    return sorted(set(lines))


def routes():
    document = describe(build_app(Config(), {}))
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"route {method.upper()} {path}"
            yield route
            for parameter in operation.get("parameters", ()):
                yield from keys(f"{route} {parameter['in']} {parameter['name']}", parameter["schema"], {})
            for body in operation.get("requestBody", {}).get("content", {}).values():
                yield from keys(f"{route} body", body["schema"], document["components"]["schemas"])


def keys(path, schema, definitions):
    """Each key of a JSON schema, and each value of a fixed choice."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    yield path
    if schema.get("title") == "Panel" and path != "panel":
        return  # an inline panel has a file's keys
    for value in schema.get("enum", ()):
        yield f"{path} = {value}"
    for value in schema.get("propertyNames", {}).get("enum", ()):
        yield f"{path}.{value}"
    for name, field in schema.get("properties", {}).items():
        yield from keys(f"{path}.{name}", field, definitions)
    for alternative in schema.get("anyOf", ()):
        yield from keys(path, alternative, definitions)
    members = [schema.get("items"), schema.get("additionalProperties")]
    for member in [*members, *schema.get("patternProperties", {}).values()]:
        if isinstance(member, dict):
            yield from keys(f"{path}.*", member, definitions)


def flags(command, path):
    yield f"command {path}"
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for number in range(1, len(arguments) + 1):
        yield f"command {path} argument {number}"
    for parameter in command.params:
        for flag in parameter.opts:
            if flag.startswith("-"):
                yield f"command {path} {flag}"
                for choice in fixed_choices(parameter.type_descriptor.annotation):
                    yield f"command {path} {flag} {choice}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from flags(subcommand, f"{path} {name}")


def fixed_choices(annotation):
    return typing.get_args(annotation) if typing.get_origin(annotation) is typing.Literal else ()


def metrics():
    for metric in vars(Metrics()).values():
        for label in getattr(metric, "_labelnames", ()):
            yield f"metric {metric._name} {label}"
        if hasattr(metric, "_name"):
            yield f"metric {metric._name}"


def names():
    for module in (innerpond, innerpond_serving, cluster):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    for name, value in vars(events).items():
        if inspect.isclass(value) and value.__module__ == events.__name__:
            yield from members(f"innerpond.events.{name}", value)
    for union in ("Event", "Ending"):
        for kind in typing.get_args(getattr(events, union)):
            tag = kind.__dataclass_fields__["type"].default
            yield f"name innerpond.events.{union} has {kind.__name__} as {tag}"


def members(path, value):
    yield f"name {path}"
    if inspect.isfunction(value):
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            is_keyword = parameter.kind is parameter.KEYWORD_ONLY
            yield f"name {path}({'keyword' if is_keyword else position}: {parameter.name})"
    elif inspect.isclass(value):
        if dataclasses.is_dataclass(value):
            for position, field in enumerate(dataclasses.fields(value)):
                yield f"name {path}({position}: {field.name})"
                yield from nested_fields(f"{path}.{field.name}", field.type)
        elif not issubclass(value, BaseModel):
            yield from members(f"{path}.__init__", value.__init__)
        for name, member in vars(value).items():
            if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property)):
                yield from members(f"{path}.{name}", member)


def nested_fields(path, annotation):
    """What a program reaches through an event's field, where the class itself has no public name."""
    for argument in typing.get_args(annotation):
        yield from nested_fields(path, argument)
    has_a_name = annotation in (innerpond.Receipt, innerpond.Report)
    if dataclasses.is_dataclass(annotation) and annotation.__module__ != events.__name__ and not has_a_name:
        for field in dataclasses.fields(annotation):
            yield f"name {path}.{field.name}"
            yield from nested_fields(f"{path}.{field.name}", field.type)
