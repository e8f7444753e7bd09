import os
import re

import pytest

from tests.support.installed import (
    install,
    installed,  # noqa: F401
    repository,
    run,
)
from tests.support.messages import json_lines, message
from tests.support.servers import running

TOKEN = "0123456789abcdef"


@pytest.fixture(params=["wheel", "git"])
def installation(request, tmp_path):
    if request.param == "wheel":
        return request.getfixturevalue("installed")
    return install(repository(tmp_path / "repository"), tmp_path / "environment")


def test_the_installed_command_loads_and_serves_from_any_folder(installation, tmp_path):
    names = {path.name.partition("-")[0] for path in installation.site_packages.iterdir()}
    assert names == {"gridboard", "libraries.pth"}

    folder = tmp_path / "elsewhere"
    (folder / "data").mkdir(parents=True)
    for ours in ("app.py", "data/__init__.py"):  # a user's own modules must not be taken for ours
        (folder / ours).write_text("raise SystemExit('the wrong module')")
    (folder / "in.jsonl").write_bytes(json_lines([message(src="storm.cr.cnaf.infn.it")]))
    run(installation.gridboard, "ingest", "--store", "store", "in.jsonl", cwd=folder)

    variables = {**os.environ, "GRIDBOARD_WORKERS": "1", "GRIDBOARD_TOKEN": TOKEN}
    with running("serve", "--store", "store", command=[installation.gridboard], cwd=folder, env=variables) as (_, http):
        assert "Sign in" in http.get("/", headers={"Accept": "text/html"}).text
        http.headers["Authorization"] = f"Bearer {TOKEN}"
        assert http.get("/api/v1/transfers?by=src").json()["rows"][0]["src"] == "INFN-T1"
        addresses = re.findall('(?:src|href)="([^"]+)"', http.get("/links").text)
        assert any("assets/url.js" in address for address in addresses)
        for address in [*addresses, "./_dash-layout"]:
            reply = http.get(address.removeprefix("."))
            assert reply.status_code == 200 and "html" not in reply.headers["Content-Type"], address
