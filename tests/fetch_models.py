"""Downloads the models that the tests use, since the tests themselves have no network."""

import os

from innerpond_serving.config import EmbedderConfig
from innerpond_serving.engines.weights import checkpoint, gguf_file

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGER = ("HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct")
THINKING = "HuggingFaceTB/SmolLM3-3B"

if __name__ == "__main__":
    checkpoint(TINY)
    checkpoint(EmbedderConfig().model)
    for model in (TINY, *(LARGER if os.environ.get("INNERPOND_TEST_THREE_MODELS") else ())):
        gguf_file(model)
    if os.environ.get("INNERPOND_TEST_THINKING_MODEL"):
        gguf_file(THINKING)
