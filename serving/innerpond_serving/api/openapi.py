"""Describes request bodies for `/openapi.json`. FastAPI cannot, as we read them ourselves, within limits."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel


def takes(
    body: type[BaseModel], required: bool = True, media_type: str = "application/json"
) -> dict[str, Any]:
    schema = body.model_json_schema(ref_template="#/components/schemas/{model}")
    return {"requestBody": {"required": required, "content": {media_type: {"schema": schema}}}}


def describe(app: FastAPI) -> dict[str, Any]:
    document = app.openapi()
    components = document.setdefault("components", {})
    for methods in document["paths"].values():
        for operation in methods.values():
            operation["responses"].pop("422", None)  # an invalid request gets a 400, as at OpenAI
            content = operation.get("requestBody", {}).get("content", {})
            for body in content.values():
                # The references in a schema from `takes` point to the document's components.
                definitions = body["schema"].pop("$defs", {})
                components.setdefault("schemas", {}).update(definitions)
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"key": []}]}
