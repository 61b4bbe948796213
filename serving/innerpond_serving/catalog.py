"""What a request may name, and the panel and terms that it then gets."""

from collections.abc import Iterable

from innerpond.auto.cascade import AutoChoices
from innerpond.auto.policy import Policy, load_policy
from innerpond.events import DebateStarted
from innerpond.model import TIERS, Terms, Tier
from innerpond.panels.library import load_panels
from innerpond.panels.schema import Panel
from innerpond.profiles import COMPACT, FULL
from innerpond.respond import Fallback
from innerpond.validation import ConfigError, suggest
from innerpond_serving.config import Config
from innerpond_serving.engines.plan import engine_kind
from innerpond_serving.errors import RequestError
from innerpond_serving.request import Options

AUTO = "innerpond/auto"
MEMORY = "memory"  # stands for the model in a run that works on memory
_ONLY_BY_NAME = {"pond", "council"}  # as general as the default, so a description cannot tell them apart
DIRECT: dict[str, Tier] = {f"tier/{tier}": tier for tier in TIERS}


def direct_tier(model: str) -> Tier:
    return DIRECT.get(model, "large")


def policy_of(config: Config) -> Policy | None:
    return load_policy(config.auto.policy) if config.auto.policy else None


class Catalog:
    """The model names of one configuration. It reads the panel and policy files once, and never changes."""

    def __init__(self, config: Config) -> None:
        self._defaults = config.defaults
        self._limits = config.limits
        self._panels = load_panels(config.panels)
        self.default = config.defaults.panel
        if self.default not in self._panels:
            hint = suggest(self.default, list(self._panels))
            raise ConfigError(f"`defaults.panel`: there is no panel `{self.default}`. {hint}")
        if "auto" in self._panels:
            raise ConfigError("A panel cannot be named `auto`, which is taken. Give it another `name`.")
        self._tool_is_local = config.tool_is_local
        for panel in self._panels.values():
            fault = self._fault_in_tools(panel.tools or ())
            if fault:
                raise ConfigError(f"`tools` of the panel `{panel.name}`: {fault}")
        self.policy = policy_of(config)
        self.profile = COMPACT if _is_compact(config) else FULL
        self.models = ("innerpond", AUTO, *(f"innerpond/{name}" for name in self._panels), *DIRECT)

    def panel_for(self, model: str, options: Options) -> Panel | None:
        """The panel as it will run, or None for a direct answer and for `auto`."""
        if model not in self.models:
            message = f"There is no model `{model[:100]}`. {suggest(model, self.models)}"
            raise RequestError(404, "model_not_found", message, "model")
        if options.panel and model != "innerpond":
            message = "An inline panel goes with the model `innerpond`."
            raise RequestError(400, "invalid_value", message, "innerpond.panel")
        fault = self._fault_in_tools(
            [*(options.tools or ()), *((options.panel and options.panel.tools) or ())]
        )
        if fault:
            raise RequestError(400, "invalid_value", f"`tools`: {fault}", "innerpond.tools")
        if options.fail_on and not self.is_review(model, options):
            message = "`fail_on` goes with a panel that reviews code, such as `innerpond/code-review`."
            raise RequestError(400, "invalid_value", message, "innerpond.fail_on")
        panel = self._named(model, options)
        if panel is None:
            return None
        if COMPACT in (self.profile, panel.profile):
            panel = panel.compacted()
        rounds = min(self._wanted_rounds(panel, options), self._limits.max_rounds)
        if rounds == 0:
            return None
        changes = {
            "rounds": rounds,
            "style": options.style or panel.style,
            "fail_on": options.fail_on or panel.fail_on,
            "tools": self._tools(panel, options),
        }
        return panel.model_copy(update=changes)

    def is_review(self, model: str, options: Options) -> bool:
        panel = self._named(model, options)
        return panel is not None and panel.protocol.reviews_code and self._wanted_rounds(panel, options) > 0

    def panel_that_may_run(self, start: DebateStarted) -> Panel | None:
        """For `auto`, which has yet to choose, the default."""
        if start.model == AUTO:
            return self.panel_for("innerpond", self._options_of(start))
        return start.panel

    def panel_that_may_search(self, start: DebateStarted) -> Panel | None:
        """For `auto`, any that would search pasted text."""
        if start.model == AUTO:
            return next((panel for panel in self._panels.values() if panel.protocol.searches), None)
        return start.panel

    def panels_for_auto(self, options: Options) -> dict[str, Panel]:
        left_out = _ONLY_BY_NAME - {self.default}
        return {name: panel for name, panel in self.all_panels(options).items() if name not in left_out}

    def all_panels(self, options: Options) -> dict[str, Panel]:
        panels = {name: self.panel_for(f"innerpond/{name}", options) for name in self._panels}
        return {name: panel for name, panel in panels.items() if panel}

    def fallback_for(self, start: DebateStarted) -> Fallback:
        """How the request is answered if it has no panel."""
        if start.model != AUTO:
            return direct_tier(start.model)
        panels = self.panels_for_auto(self._options_of(start))
        return AutoChoices(panels, self.default, self.profile, self.policy)

    def label(self, start: DebateStarted) -> str:
        """For metrics: always a name from the configuration."""
        if start.model == MEMORY:
            return MEMORY
        if start.model == AUTO:
            return "auto"
        if start.panel is None:
            return "direct"
        known = self._panels.get(start.panel.name)
        if known and known.roles.keys() == start.panel.roles.keys():
            return start.panel.name
        return "inline"

    def terms_for(self, options: Options) -> Terms:
        defaults = self._defaults
        cap = defaults.max_cost_usd if options.max_cost_usd is None else options.max_cost_usd
        deadline_s = options.deadline_s or defaults.deadline_s or self.profile.deadline_s
        return Terms(
            max_cost_usd=min(cap, self._limits.max_cost_usd),
            deadline_s=min(deadline_s, self._limits.deadline_s),
            prefer=options.prefer or defaults.prefer,
            privacy=options.privacy or defaults.privacy,
        )

    def _named(self, model: str, options: Options) -> Panel | None:
        if model in DIRECT or model == AUTO:
            return None
        return options.panel or self._panels.get(model.partition("/")[2] or self.default)

    def _options_of(self, start: DebateStarted) -> Options:
        """Those that shape a panel. A stored debate may name a server that has since been taken out."""
        tools = start.tools and tuple(name for name in start.tools if name in self._tool_is_local)
        return Options(max_rounds=start.max_rounds, style=start.style, tools=tools)

    def _tools(self, panel: Panel, options: Options) -> tuple[str, ...] | None:
        """The request's, else the panel's, else the default. An empty list turns them off."""
        for names in (options.tools, panel.tools):
            if names is not None:
                return names or None
        return tuple(self._defaults.tools) or None

    def _fault_in_tools(self, names: Iterable[str]) -> str:
        for name in names:
            if name not in self._tool_is_local:
                return (
                    f"no tool server named `{name}` is configured. {suggest(name, list(self._tool_is_local))}"
                )
        return ""

    def _wanted_rounds(self, panel: Panel, options: Options) -> int:
        if options.max_rounds is not None:
            return options.max_rounds
        if self._defaults.max_rounds is not None:
            return self._defaults.max_rounds
        return panel.rounds


def _is_compact(config: Config) -> bool:
    if config.defaults.compact is not None:
        return config.defaults.compact
    return all(
        entry.engine and engine_kind(entry) == "llamacpp" for entry in config.enabled_endpoints.values()
    )
