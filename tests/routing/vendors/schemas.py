"""The parts of JSON Schema that vendors refuse."""

from tests.routing.vendors.base import require


def _nodes(schema):
    if not isinstance(schema, dict):
        return
    yield schema
    named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for child in [*named, *schema.get("anyOf", ()), schema.get("items")]:
        yield from _nodes(child)


def check_strict(schema, what, param):
    """OpenAI's strict mode wants every object closed, and every property required."""
    for node in _nodes(schema):
        if node.get("type") == "object":
            start = f"Invalid schema for {what}: In context=(),"
            closed = node.get("additionalProperties") is False
            problem = "'additionalProperties' is required to be supplied and to be false."
            require(closed, f"{start} {problem}", param=param)
            complete = set(node.get("required", ())) == set(node.get("properties", ()))
            problem = "'required' is required to be supplied and to be an array including every key."
            require(complete, f"{start} {problem}", param=param)


def check_for_claude(schema):
    for node in _nodes(schema):
        start = f"output_config.format.schema: For '{node.get('type')}' type,"
        for name in ("maxItems", "uniqueItems", "minimum", "maximum", "multipleOf"):
            require(name not in node, f"{start} property '{name}' is not supported")
        require(node.get("minItems", 0) < 2, f"{start} 'minItems' values other than 0 or 1 are not supported")
        closed = node.get("type") != "object" or node.get("additionalProperties") is False
        require(closed, f"{start} 'additionalProperties' must be explicitly set to false")
