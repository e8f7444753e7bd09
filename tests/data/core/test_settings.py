import os
from pathlib import Path

import pytest

from data.core.errors import GridboardError
from data.core.settings import load_settings


@pytest.fixture
def configured(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def configured(toml="", variables=(), **options):
        Path("gridboard.toml").write_bytes(toml.encode() if isinstance(toml, str) else toml)
        for name, value in dict(variables).items():
            monkeypatch.setitem(os.environ, f"GRIDBOARD_{name}", value)
        return load_settings(**options)

    return configured


def test_an_option_beats_a_variable_which_beats_the_file(configured):
    settings = configured("port = 1\nworkers = 1\ncache_mb = 1", {"PORT": "2", "WORKERS": "2"}, port=3, workers=None)
    assert (settings.port, settings.workers, settings.cache_mb) == (3, 2, 1)


def test_the_defaults_are_closed(configured):
    settings = configured(variables={"STORE": ""})
    assert settings.is_loopback and not settings.public and settings.store is None


def test_a_file_saved_on_windows_reads_the_same(configured):
    assert configured('\ufeffport = 9000\r\nstore = "données"\r\n').store == Path("données")


@pytest.mark.parametrize("text", ["a.example,b.example", "a.example, b.example", '["a.example", "b.example"]'])
def test_a_list_in_a_variable(configured, text):
    assert configured(variables={"ALLOWED_HOSTS": text}).allowed_hosts == ["a.example", "b.example"]


def test_options_replace_the_files_members(configured):
    toml = '[upstream]\nfts = "http://fts.example"'
    assert list(configured(toml, {"UPSTREAM_TOKEN__FTS": "x"}).upstream_token) == ["fts"]
    assert list(configured(toml).upstream) == ["fts"]
    assert list(configured(toml, upstream={"eos": "http://eos.example"}).upstream) == ["eos"]
    assert not configured(toml, store=Path("here")).upstream


@pytest.mark.parametrize(
    ("toml", "variables", "words"),
    [
        ("prot = 1", {}, "prot: no such setting"),
        ("[collect]\ncolour = 1", {}, "collect.colour: no such setting"),
        ("port = ", {}, "gridboard.toml: .*line 1|gridboard.toml: .*end of document"),
        ("port = 1".encode("utf-16"), {}, "gridboard.toml: .*UTF-8"),
        ("", {"PORT": "eighty"}, "port: "),
        ("", {"UPSTREAM": "fts=http://fts.example"}, "upstream"),
        ("", {"TRUSTED_PROXIES": "proxy.example"}, "trusted_proxies"),
        ('token = ""', {}, "token: must be at least 16"),
        ('token = "hunter2"', {}, "token: must be at least 16"),
        ('public = true\ntoken = "hunter2hunter2hunter2"', {}, "public: .* not both"),
        ('[upstream]\n"a/b" = "http://fts.example"', {}, "upstream.a/b"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_shown(configured, toml, variables, words):
    with pytest.raises(GridboardError, match=words) as caught:
        configured(toml, variables)
    assert "hunter2" not in str(caught.value)
