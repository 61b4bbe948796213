"""Downloads the model that the tests use, since the tests themselves have no network."""

from innerpond_serving.engines.weights import checkpoint, gguf_file

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"

if __name__ == "__main__":
    gguf_file(TINY)
    checkpoint(TINY)
