import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from data.core.errors import GridboardError
from data.core.settings import Settings
from data.core.settings.collect import CollectSettings
from tests.support.programs import ROOT, program


def test_init_writes_settings_that_change_only_the_store_and_never_overwrites(run, store):
    run("init")
    text = Path("gridboard.toml").read_text()
    assert tomllib.loads(text) == {"store": str(store.root)}
    with pytest.raises(GridboardError, match="exists already"):
        run("init")
    assert run("init", "--print") == (0, text)


def test_every_line_that_init_comments_out_is_a_setting_that_works(run):
    written = tomllib.loads(re.sub(r"(?m)^# ", "", run("init", "--print")[1]))
    assert written.keys() == Settings.model_fields.keys()
    collect = CollectSettings(**written["collect"])
    assert collect.model_fields_set == CollectSettings.model_fields.keys()
    assert collect.brokers[0].only == {"vo": ["atlas", "cms"], "host": ["*.desy.de"]}


@pytest.mark.parametrize("command", ["collect", "serve", "notify"])
def test_systemd_accepts_the_unit(tmp_path, command):
    if not shutil.which("systemd-analyze"):
        pytest.skip("this machine has no systemd")
    unit = (ROOT / f"deploy/gridboard-{command}.service").read_text()
    assert f"/gridboard {command}\n" in unit and "Restart=always" in unit
    (tmp_path / "a.service").write_text(unit.replace("/opt/gridboard/bin/gridboard", program("true")))
    done = subprocess.run(["systemd-analyze", "verify", tmp_path / "a.service"], capture_output=True, text=True)
    assert done.returncode == 0 and "a.service" not in done.stderr
