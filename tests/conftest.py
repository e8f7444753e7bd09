import logging
import os
import threading
import time
from urllib.parse import parse_qsl, urlsplit

import pytest
from hypothesis import settings
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from app import create_app
from data.query.source import LocalSource
from data.registry import RESOURCES
from data.store import Store
from tests.support.ingest import load_files, open_load
from tests.support.messages import json_lines
from tests.support.programs import program

# A figure that followed the machine's zone would pass unnoticed in UTC.
os.environ["TZ"] = "Europe/Zurich"
time.tzset()
for name in [name for name in os.environ if name.startswith("GRIDBOARD_")]:
    del os.environ[name]

logging.getLogger("werkzeug").setLevel(logging.WARNING)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
expect.set_options(timeout=30_000)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def source(store):
    return LocalSource(store, cache_mb=10)


@pytest.fixture
def load(store):
    """Loads messages as one batch, and returns the report."""

    def load(messages, **options):
        with open_load(store, **options) as running:
            running.messages("test", [json_lines(messages)])
        return running.report

    return load


@pytest.fixture
def ingest(store, tmp_path):
    """Loads text or bytes as a file, and returns the report."""

    def ingest(content, name="input", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_files(store, [tmp_path / name], **options)

    return ingest


@pytest.fixture
def query_rows(source):
    """Returns the rows of a resource for a query string."""
    return lambda resource, query="": source.query(RESOURCES[resource].parse(parse_qsl(query))).records()


@pytest.fixture
def client(source):
    return create_app(source).server.test_client()


@pytest.fixture
def serve():
    """Serves a WSGI application on a free port until the test ends, and returns its address."""
    servers = []

    def serve(application):
        servers.append(make_server("127.0.0.1", 0, application, threaded=True))
        threading.Thread(target=servers[-1].serve_forever, args=(0.05,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].port}"

    yield serve
    for server in servers:
        server.shutdown()


@pytest.fixture
def url(serve, source):
    return serve(create_app(source).server)


@pytest.fixture(scope="session")
def browser():
    path = program("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """Opens a page that fails its test on a script error, a server error or a request to another host."""
    faults = []
    context = browser.new_context(viewport={"width": 1366, "height": 768}, timezone_id="Europe/Zurich")
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("response", lambda response: response.status == 500 and faults.append(response.url))
    context.on("request", lambda request: _is_outside(request.url) and faults.append(request.url))
    yield context.new_page()
    context.close()
    assert not faults


def _is_outside(url):
    return url.startswith("http") and urlsplit(url).hostname != "127.0.0.1"
