"""Azure OpenAI: OpenAI's rules, for a model that hides behind a deployment's name."""

from tests.routing.vendors.base import require
from tests.routing.vendors.openai import OpenAI

_DEPLOYMENTS = {"team-quick": "gpt-6-luna", "team-main": "gpt-6.2-sol", "team-old": "gpt-4.1"}


class Azure(OpenAI):
    preset = "azure"
    models = ("team-quick", "team-main")
    base_path = "/openai/v1"
    key_header = "api-key"
    deployments = _DEPLOYMENTS

    def real_model(self, name):
        missing = "The API deployment for this resource does not exist."
        require(name in self.deployments, missing, 404, code="DeploymentNotFound")
        return self.deployments[name]

    def events(self, ask, reply):
        if ask.protocol != "chat":
            yield from super().events(ask, reply)
            return
        # The content filter reports in chunks of its own: one with no choices, and one with no delta.
        blank = {"id": "", "object": "", "created": 0, "model": ""}
        yield blank | {"choices": [], "prompt_filter_results": [{"prompt_index": 0}]}
        for item in super().events(ask, reply):
            if isinstance(item, dict) and item["choices"] and item["choices"][0]["finish_reason"]:
                yield blank | {"choices": [{"index": 0, "finish_reason": None, "content_filter_results": {}}]}
            yield item
