"""What the page's form offers, and what a request gets for each field that it leaves empty."""

from typing import Any

from innerpond.panels.schema import Panel
from innerpond_serving.catalog import AUTO, Catalog
from innerpond_serving.config import Config
from innerpond_serving.request import Caller, Options

_AUTO = "Holds a debate only when the question is worth one, and chooses the panel."


def setup(config: Config, catalog: Catalog, caller: Caller) -> dict[str, Any]:
    terms = catalog.terms_for(Options())
    panels = [_panel(name, panel) for name, panel in catalog.all_panels(Options()).items()]
    panels.sort(key=lambda panel: panel["name"] != catalog.default)
    auto_tools = list(config.defaults.tools)
    panels.append(
        {"name": "auto", "model": AUTO, "description": _AUTO, "tools": auto_tools, "reviews": False}
    )
    return {
        "panels": panels,
        "tools": [_tool(config, name) for name in config.tool_is_local],
        "max_cost_usd": str(terms.max_cost_usd),
        "deadline_s": terms.deadline_s,
        "is_local": terms.privacy == "local",
        "must_be_local": caller.privacy("any") == "local",
        "max_upload_bytes": config.serve.max_upload_bytes,
        "stores_text": config.retention.text,
    }


def _panel(name: str, panel: Panel) -> dict[str, Any]:
    return {
        "name": name,
        "model": f"innerpond/{name}",
        "description": panel.description or f"Its roles are {', '.join(panel.roles)}.",
        "tools": list(panel.tools or ()),
        "reviews": panel.protocol.reviews_code,
    }


def _tool(config: Config, name: str) -> dict[str, Any]:
    server = config.tools.get(name)  # the calculator is built in
    return {"name": name, "price_usd": str(server.price_per_call if server else 0)}
