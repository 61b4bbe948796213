"""Turns an engine's plan into a command that can be run."""

import sys
from dataclasses import replace
from importlib.util import find_spec

from innerpond.validation import ConfigError
from innerpond_serving.engines.plan import EnginePlan


def prepare(plan: EnginePlan) -> EnginePlan:
    """Returns the plan with its command. Blocks while it checks the machine and fetches the weights."""
    # Imported here, since the hub's client is slow to import and many servers have no engine.
    from innerpond_serving.engines import weights
    from innerpond_serving.engines.vllm_command import with_vllm_command

    if plan.kind == "vllm":
        return with_vllm_command(plan)
    if not find_spec("xllamacpp"):
        raise ConfigError(f"Endpoint `{plan.name}` needs llama.cpp. Install it: pip install xllamacpp")
    program = (sys.executable, "-P", "-m", "innerpond_serving.engines.llamacpp_server")
    sizes = (str(plan.context_window), str(plan.max_concurrency), str(plan.entry.threads or 0))
    model_file = str(weights.gguf_file(plan.model))
    return replace(plan, command=(*program, model_file, plan.socket, *sizes))
