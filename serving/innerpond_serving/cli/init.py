"""`innerpond init`."""

from pathlib import Path

from innerpond.documents import ConfigError

_TEMPLATE = """\
# InnerPond's configuration. Try it with `innerpond check`.

# A role asks for a tier: small, medium or large. A tier with no endpoint is served by the nearest one.
endpoints:
  local:
    engine: auto            # vllm where it is installed and there is a GPU, otherwise llamacpp
    tier: small
    # model: Qwen/Qwen2.5-7B-Instruct    # a hub name, a folder or a GGUF file

  # hosted:
  #   provider: openai-compatible
  #   base_url: https://llm.example.com/v1
  #   model: some-model
  #   api_key_env: HOSTED_API_KEY        # the variable that holds the key
  #   tier: large
  #   price: {input: 2.50, cached_input: 1.25, output: 10.00}    # USD per million tokens
  #   context_window: 128000

# panels: [my-panel.yaml]   # served as innerpond/my-panel

serve:
  replicas: 1               # gateway replicas
  max_debates: 256          # running at once in each

# store: sqlite:///debates.db
"""


def write_config(path: Path) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(_TEMPLATE)
    except FileExistsError:
        raise ConfigError(
            f"{path} already exists. Move it away, or name another file with --config."
        ) from None
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
    print(f"Wrote {path}. Next: innerpond check --config {path}")
