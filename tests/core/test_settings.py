import re
from pathlib import Path

import pytest
from passerby.core.errors import PasserbyError
from passerby.core.settings import Settings, load_settings


def test_flags_outrank_variables_which_outrank_the_file_and_the_preset(tmp_path, monkeypatch):
    (config := tmp_path / "site.toml").write_text('preset = "paper"\nport = 1\nseed = 1\ndimension = 64\n')
    monkeypatch.setenv("PASSERBY_CONFIG", str(config))
    monkeypatch.setenv("PASSERBY_PORT", "2")
    monkeypatch.setenv("PASSERBY_SEED", "2")
    settings = load_settings(None, {"port": 3})
    assert (settings.port, settings.seed, settings.dimension, settings.clusters_per_batch) == (3, 2, 64, 96)


def test_an_unknown_setting_is_refused_wherever_it_stands(tmp_path, monkeypatch):
    (config := tmp_path / "site.toml").write_text("kafak = 'a:1'")
    with pytest.raises(PasserbyError, match=r"site\.toml. Did you mean 'kafka'"):
        load_settings(config, {})
    with pytest.raises(PasserbyError, match="command line"):
        load_settings(None, {"colour": "red"})
    monkeypatch.setenv("PASSERBY_DTA", "x")
    with pytest.raises(PasserbyError, match="Did you mean 'data'"):
        load_settings(None, {})


@pytest.mark.parametrize(
    ("name", "value"),
    [("port", "0"), ("kafka", "broker"), ("models", "/no/such"), ("timezone", "Mars/Base"), ("scale", "nan")],
)
def test_a_bad_value_is_named(name, value):
    with pytest.raises(PasserbyError, match=f"Bad setting {name}"):
        load_settings(None, {name: value})


def test_the_docs_list_exactly_the_settings():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    assert set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)) == set(Settings.model_fields)
