"""A wrong path or URL in the configuration gets an error that names the cause, and no secret."""

import pytest
import yaml

from innerpond.validation import ConfigError
from innerpond_serving.config import load_config

ENGINE = {"engine": "llamacpp", "tier": "small"}
HOSTED = {"provider": "openai", "model": "m", "tier": "small"}


def error_for(tmp_path, config):
    path = tmp_path / "wrong.yaml"
    path.write_text(yaml.safe_dump(config))
    with pytest.raises(ConfigError) as raised:
        load_config(path)
    return str(raised.value)


@pytest.mark.parametrize(
    "config",
    [
        {"panels": ["~no-such-user/duo.yaml"]},
        {"auto": {"policy": "~no-such-user/policy.yaml"}},
        {"endpoints": {"a": ENGINE | {"model": "~no-such-user/a.gguf"}}},
        {"tools": {"a": {"command": ["a"], "allow": "a", "cwd": "~no-such-user"}}},
    ],
)
def test_a_path_in_an_unknown_users_home(tmp_path, config):
    assert "no home folder `~no-such-user`" in error_for(tmp_path, config)


def test_a_configuration_in_an_unknown_users_home():
    with pytest.raises(ConfigError, match="no home folder"):
        load_config("~no-such-user/innerpond.yaml")


def test_a_model_that_cannot_be_looked_for(tmp_path):
    assert "too long" in error_for(tmp_path, {"endpoints": {"a": ENGINE | {"model": "a" * 300}}})


@pytest.mark.parametrize("url", ["http://me:hunter2/x@127.0.0.1/v1", "http://me:[hunter2]@[hunter2]/v1"])
def test_a_password_in_a_malformed_url_is_not_echoed(tmp_path, url):
    for config in (
        {"endpoints": {"a": HOSTED | {"base_url": url}}},
        {"tools": {"a": {"url": url, "allow": "a"}}},
        {"memory": {"embedder": {"base_url": url, "local": True}}},
    ):
        error = error_for(tmp_path, config)
        assert "expected a URL" in error
        assert "hunter2" not in error
