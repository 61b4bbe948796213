"""The model names that a request may give, and the panel behind each."""

from innerpond.documents import ConfigError, suggest
from innerpond.model import TIERS, Tier
from innerpond.panels.library import load_panels
from innerpond.panels.schema import Panel
from innerpond_serving.config import Config
from innerpond_serving.engines.plan import engine_kind
from innerpond_serving.errors import RequestError
from innerpond_serving.options import Options

DIRECT: dict[str, Tier] = {f"tier/{tier}": tier for tier in TIERS}


class Catalog:
    def __init__(self, config: Config) -> None:
        self._panels = load_panels(config.panels)
        self._default = config.defaults.panel
        if self._default not in self._panels:
            hint = suggest(self._default, list(self._panels))
            raise ConfigError(f"`defaults.panel`: there is no panel `{self._default}`. {hint}")
        on_cpu = all(entry.engine and engine_kind(entry) == "llamacpp" for entry in config.endpoints.values())
        self._compact = on_cpu if config.defaults.compact is None else config.defaults.compact
        self.models = ["innerpond", *(f"innerpond/{name}" for name in self._panels), *DIRECT]

    def panel_for(self, model: str, options: Options) -> Panel | None:
        """The panel as it will run, or None for a direct answer."""
        if model not in self.models:
            message = f"There is no model `{model[:100]}`. {suggest(model, self.models)}"
            raise RequestError(404, "model_not_found", message, "model")
        if options.panel and model != "innerpond":
            message = "An inline panel goes with the model `innerpond`."
            raise RequestError(400, "invalid_value", message, "innerpond.panel")
        if model in DIRECT or options.max_rounds == 0:
            return None
        panel = options.panel or self._panels[model.partition("/")[2] or self._default]
        panel = panel.compacted() if self._compact or panel.compact else panel
        return panel.model_copy(update={"rounds": options.max_rounds or panel.rounds})
