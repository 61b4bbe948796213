"""What a request may name, and the panel and terms that it then gets."""

from innerpond.events import DebateStarted
from innerpond.model import TIERS, Terms, Tier
from innerpond.panels.library import load_panels
from innerpond.panels.schema import Panel
from innerpond.validation import ConfigError, suggest
from innerpond_serving.config import Config
from innerpond_serving.engines.plan import engine_kind
from innerpond_serving.errors import RequestError
from innerpond_serving.request import Options

AUTO = "innerpond/auto"
MEMORY = "memory"  # stands for the model in a run that works on memory
DIRECT: dict[str, Tier] = {f"tier/{tier}": tier for tier in TIERS}


def direct_tier(model: str) -> Tier:
    return DIRECT.get(model, "large")


class Catalog:
    def __init__(self, config: Config) -> None:
        self._defaults, self._limits = config.defaults, config.limits
        self._panels = load_panels(config.panels)
        self.default = config.defaults.panel
        if self.default not in self._panels:
            hint = suggest(self.default, list(self._panels))
            raise ConfigError(f"`defaults.panel`: there is no panel `{self.default}`. {hint}")
        on_cpu = all(entry.engine and engine_kind(entry) == "llamacpp" for entry in config.endpoints.values())
        self.compact = on_cpu if config.defaults.compact is None else config.defaults.compact
        if "auto" in self._panels:
            raise ConfigError("A panel cannot be named `auto`, which is taken. Give it another `name`.")
        self.models = ["innerpond", AUTO, *(f"innerpond/{name}" for name in self._panels), *DIRECT]

    def panel_for(self, model: str, options: Options) -> Panel | None:
        """The panel as it will run, or None for a direct answer and for `auto`."""
        if model not in self.models:
            message = f"There is no model `{model[:100]}`. {suggest(model, self.models)}"
            raise RequestError(404, "model_not_found", message, "model")
        if options.panel and model != "innerpond":
            message = "An inline panel goes with the model `innerpond`."
            raise RequestError(400, "invalid_value", message, "innerpond.panel")
        if model in DIRECT or model == AUTO:
            return None
        panel = options.panel or self._panels[model.partition("/")[2] or self.default]
        panel = panel.compacted() if self.compact or panel.compact else panel
        wanted = next(
            n for n in (options.max_rounds, self._defaults.max_rounds, panel.rounds) if n is not None
        )
        rounds = min(wanted, self._limits.max_rounds)
        return panel.model_copy(update={"rounds": rounds}) if rounds else None

    def panels_for_auto(self, options: Options) -> dict[str, Panel]:
        panels = {name: self.panel_for(f"innerpond/{name}", options) for name in self._panels}
        return {name: panel for name, panel in panels.items() if panel}

    def label(self, start: DebateStarted) -> str:
        """For metrics: always a name from the configuration."""
        if start.model == MEMORY:
            return MEMORY
        if start.model == AUTO or start.panel is None:
            return "auto" if start.model == AUTO else "direct"
        known = self._panels.get(start.panel.name)
        return start.panel.name if known and known.roles.keys() == start.panel.roles.keys() else "inline"

    def terms_for(self, options: Options) -> Terms:
        defaults, limits = self._defaults, self._limits
        cap = defaults.max_cost_usd if options.max_cost_usd is None else options.max_cost_usd
        deadline_s = options.deadline_s or defaults.deadline_s or (1800 if self.compact else 300)
        return Terms(
            min(cap, limits.max_cost_usd),
            min(deadline_s, limits.deadline_s),
            options.prefer or defaults.prefer,
            options.privacy or defaults.privacy,
        )
