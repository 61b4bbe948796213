import pytest

from innerpond import ConfigError, load_panel
from innerpond_serving.config import load_config
from innerpond_serving.wiring import check_wiring

GOOD = """\
endpoints:
  quick:
    provider: openai-compatible
    base_url: http://127.0.0.1:9000/v1
    model: m
    tier: medium
    price: {input: 0.10, output: 0.50}
    context_window: 4096
"""


def load(folder, content):
    path = folder / "c.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    check_wiring(config := load_config(path))
    return config


@pytest.mark.parametrize(
    "variant",
    [
        GOOD.encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        GOOD.replace("\n", "\r\n"),
        GOOD.replace("medium", "Medium").replace("openai-compatible", "OpenAI-Compatible"),
        GOOD.replace("4096", '"4096"').replace("0.10", "'0.10'"),
        GOOD + "serve:\n",
    ],
)
def test_other_spellings_mean_the_same(tmp_path, variant):
    assert load(tmp_path, variant) == load(tmp_path, GOOD)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tier:", "teir:", r"line 6: unknown key `endpoints.quick.teir`. Did you mean `tier`"),
        ("output", "ouput", r"line 7: .*Did you mean `output`"),
        ("medium", "huge", r"line 6: .*'small', 'medium' or 'large'"),
        ("0.50", "-1", r"line 7: `endpoints.quick.price.output`"),
        ("    model: m\n", "    model: m\n    model: n\n", r"line 6: `model` appears twice"),
        ("    model", "\tmodel", r"line 5: .*spaces, not tabs"),
        ("http://", "", r"line 4: .*expected a URL"),
        ("    price: {input: 0.10, output: 0.50}\n", "", r"`quick` has no price"),
        ("model: m", "model: m\n    engine: vllm", r"line 2: .*either `engine`"),
        ("model: m", "model: m\n    threads: 2", r"`threads` does not go with `provider`"),
        (
            "model: m",
            "model: m\n    api_key_env: QUICK_API_KEY",
            r"Set the environment variable QUICK_API_KEY",
        ),
        ("4096\n", "4096\ndefaults: {panel: pnd}", r"Did you mean `pond`"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, message):
    with pytest.raises(ConfigError, match=message):
        load(tmp_path, GOOD.replace(old, new))


@pytest.mark.parametrize("line", ["api_key_env: sk-hunter2", "api_key: sk-hunter2"])
def test_a_key_put_in_the_file_is_not_echoed(tmp_path, line):
    with pytest.raises(ConfigError) as raised:
        load(tmp_path, f"{GOOD}    {line}\n")
    assert "hunter2" not in str(raised.value)


def test_paths_are_taken_from_the_files_folder(tmp_path):
    (tmp_path / "etc").mkdir()
    assert load(tmp_path / "etc", GOOD + "store: sqlite:///d.db").store == f"sqlite:///{tmp_path}/etc/d.db"


def test_a_panel_needs_someone_to_write_the_report(tmp_path):
    (tmp_path / "p.yaml").write_text("roles:\n  a: {mission: Argue.}\n")
    with pytest.raises(ConfigError, match="duty: report"):
        load_panel(tmp_path / "p.yaml")
