import socket
import subprocess
import sys
import threading
import time
from datetime import timedelta
from types import SimpleNamespace

import google.auth
import pytest
from pydantic import ValidationError

from data.collector.pollers import cdap, cloud_logging, polling, remote
from data.core import clock
from data.core.errors import GridboardError
from data.core.settings.sections import PipelinesSettings
from tests.support import pipeline_services
from tests.support.pipeline_entries import as_v2, entry, stored_text, whole_run

HISTORY = timedelta(days=2)


def ago(**length):
    return clock.now().replace(microsecond=0) - timedelta(**length)


@pytest.fixture(autouse=True)
def only_this_machine(monkeypatch):
    """Google's look-up of default credentials would call a metadata server, so it can never run here."""
    strays, resolve = [], socket.getaddrinfo

    def refuse(*what, **_):
        strays.append(what)
        raise AssertionError(f"a test reached for {what or 'default credentials'}")

    monkeypatch.setattr(google.auth, "default", refuse)
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *a, **k: resolve(host, *a, **k) if host == "127.0.0.1" else refuse(host)
    )
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(remote, "FIRST_PAUSE_SECONDS", 0.001)
    yield
    assert not strays


@pytest.fixture
def logs(tmp_path, store):
    service = pipeline_services.CloudLogging(tmp_path)
    service.settings = {"project": "acme", "url": service.url, "token_command": service.token_command}

    def poller(**changes):
        [settings] = PipelinesSettings(logging=[service.settings | {"calls_per_minute": 1e6} | changes]).logging
        return cloud_logging.LoggingPoller(settings, HISTORY, store, threading.Event())

    service.poller = poller
    yield service
    service.server.stop(0)


@pytest.fixture
def instance(tmp_path_factory, serve, store):
    service = pipeline_services.Cdap(tmp_path_factory.mktemp("cdap"))
    service.settings = {
        "instance": "prod",
        "project": "acme",
        "url": f"{serve(service.app)}/api/",
        "token_command": service.token_command,
        "calls_per_minute": 1e6,
    }
    service.deploy("sales", "orders")

    def poller(**changes):
        [settings] = PipelinesSettings(cdap=[service.settings | changes]).cdap
        return cdap.CdapPoller(settings, HISTORY, store, threading.Event())

    service.poller = poller
    return service


def statuses(query_rows):
    return {run["run_id"]: run["status"] for run in query_rows("runs")}


def test_cloud_logging_is_read_page_by_page_and_filtered_on_the_server(logs, query_rows, store):
    logs.receive([one for n in range(4) for one in whole_run(ago(hours=30), ago(hours=n + 1), run=f"r{n}")])
    logs.receive([entry(ago(hours=2), "Wrote 1000 records"), *whole_run(ago(days=9), ago(days=9), run="too old")])
    cause = entry(ago(hours=1), "Spark program 'phase-1' failed with error: No luck", run="v2")
    logs.receive(map(as_v2, [cause, entry(ago(hours=1), "failed", run="v2")]))
    logs.poller().poll()
    assert statuses(query_rows) == {**dict.fromkeys(("r0", "r1", "r2", "r3"), "SUCCEEDED"), "v2": "FAILED"}
    assert query_rows("runs", "instance=prod")[0]["cause"] == "No luck"
    assert len(logs.sent) == 14
    assert "hunter2" not in stored_text(store)


def test_a_restarted_poller_goes_on_where_it_was_and_finds_late_entries(logs, query_rows):
    logs.receive([entry(ago(hours=5), "running")])
    logs.poller().poll()
    logs.receive([entry(ago(hours=4), "killed")], when=ago(minutes=1))
    logs.poller().poll()
    assert (statuses(query_rows), len(logs.sent)) == ({"r1": "KILLED"}, 2)


def test_cloud_logging_outlasts_an_expired_token_a_full_quota_and_an_outage(logs, query_rows):
    poller = logs.poller(calls_per_minute=600)
    poller.poll()
    assert logs.calls[-1][0] - logs.calls[0][0] > 0.1
    logs.receive([entry(ago(minutes=1), "running")])
    logs.expire_token()
    logs.trouble = [(429,), (503,)]
    poller.poll()
    assert (statuses(query_rows), logs.trouble) == ({"r1": "RUNNING"}, [])


def test_a_server_that_names_a_pause_gets_it(instance):
    instance.trouble = [(429, {"Retry-After": "1"})]
    instance.poller().poll()
    assert instance.calls[1][0] - instance.calls[0][0] >= 1


def test_a_poll_that_fails_loses_nothing(logs, query_rows):
    logs.receive([entry(ago(hours=47), "running")])
    logs.trouble = [(500,)] * remote.ATTEMPTS
    with pytest.raises(GridboardError, match=r"^ListLogEntries: HTTP 500$"):
        logs.poller().poll()
    logs.poller().poll()
    assert statuses(query_rows) == {"r1": "RUNNING"}


def test_cdap_needs_no_registry(instance, query_rows, store):
    for name, artifact in [("idle", "cdap-data-pipeline"), ("dataprep", "wrangler"), ("a b", "cdap-data-streams")]:
        instance.deploy("hr", name, artifact)
    for status in ("PENDING", "COMPLETED", "KILLED", "REJECTED", "FAILED"):
        instance.start("sales", "orders", began := ago(hours=1), status)
    instance.start("hr", "a b", ago(days=40), "RUNNING")
    instance.poller().poll()
    assert sorted(statuses(query_rows).values()) == ["FAILED", "KILLED", "PENDING", "REJECTED", "RUNNING", "SUCCEEDED"]
    [run] = query_rows("runs", "status=FAILED")
    assert (run["project"], run["instance"], run["namespace"], run["duration"]) == ("acme", "prod", "sales", 60)
    assert (run["requested"], run["start"]) == (began, began + timedelta(seconds=100))
    assert {one["pipeline"]: (one["runs"], one["streaming"]) for one in query_rows("pipelines", "namespace=hr")} == {
        "a b": (1, True),
        "idle": (0, False),
    }
    assert "hunter2" not in stored_text(store)
    del instance.apps["hr", "idle"]
    instance.poller().poll()
    assert query_rows("pipelines", "state=idle") == []


@pytest.mark.parametrize("page_size", [cdap.PAGE_SIZE, 20])
def test_a_busy_pipeline_is_not_cut_short(instance, query_rows, monkeypatch, page_size):
    monkeypatch.setattr(cdap, "PAGE_SIZE", page_size)
    for began in [ago(minutes=10 + n) for n in range(120)] + [ago(hours=9)] * 30:
        instance.start("sales", "orders", began)
    instance.poller().poll()
    assert query_rows("run_counts")[0]["succeeded"] == 150


def test_open_runs_are_followed_up_and_quiet_pipelines_cost_no_call(instance, load, query_rows):
    long = instance.start("sales", "orders", ago(hours=20), "RUNNING")
    lost = instance.start("sales", "orders", ago(days=5), "FAILED")
    instance.start("sales", "orders", ago(hours=1))
    load([entry(ago(days=5), "running", run=run) for run in (lost["runid"], "purged")])
    poller = instance.poller()
    poller.poll()
    long |= {"status": "COMPLETED", "end": int(ago(minutes=1).timestamp())}
    instance.expire_token()
    poller.poll()
    found = statuses(query_rows)
    assert [found[run] for run in (long["runid"], lost["runid"], "purged")] == ["SUCCEEDED", "FAILED", "RUNNING"]
    assert len(found) == 4
    instance.calls.clear()
    poller.poll()
    assert [path.removeprefix("/api/v3/namespaces") for _, path in instance.calls] == ["", "/sales/apps", "/sales/runs"]


def test_a_redeployed_pipeline_keeps_the_runs_of_its_earlier_versions(instance, query_rows):
    poller = instance.poller()
    for count, began in enumerate([ago(days=9), ago(minutes=3), ago(minutes=2)], 1):
        instance.start("sales", "orders", began)
        instance.deploy("sales", "orders")
        poller.poll()
        assert len(query_rows("runs")) == count
    instance.calls.clear()
    poller.poll()
    assert len(instance.calls) == 3


def test_what_is_forbidden_holds_up_nothing_and_is_read_once_allowed(instance, query_rows):
    instance.deploy("hr", "pay")
    instance.deploy("sales", "leads")
    for key in instance.apps:
        instance.start(*key, ago(hours=9))
        instance.start(*key, ago(hours=8))
    instance.forbidden = {"hr", "orders"}
    with pytest.raises(GridboardError, match="hr/apps: HTTP 403, and 1 more"):
        instance.poller().poll()
    assert {run["pipeline"] for run in query_rows("runs")} == {"leads"}
    instance.forbidden = set()
    instance.poller().poll()
    assert len(query_rows("runs")) == 6


def test_tokens_come_from_googles_credentials_or_not_at_all(instance, query_rows, monkeypatch):
    instance.start("sales", "orders", ago(hours=1))
    credentials = SimpleNamespace(token=instance.token, refresh=lambda request: None)
    monkeypatch.setattr(google.auth, "default", lambda scopes: (credentials, "acme"))
    instance.poller(token_command=[]).poll()
    instance.token = None
    instance.start("sales", "orders", ago(minutes=5))
    instance.poller(token_command=[], auth="none").poll()
    assert len(query_rows("runs")) == 2


@pytest.mark.parametrize(
    ("code", "message"),
    [("raise SystemExit('log in first')", "one token: log in first"), ("print('stale')", "HTTP 401")],
)
def test_a_bad_token_is_explained(instance, code, message):
    with pytest.raises(GridboardError, match=message):
        instance.poller(token_command=[sys.executable, "-S", "-c", code]).poll()
    assert len(instance.calls) <= 1


def test_jobs_outlive_errors_and_end_when_told(instance, logs, store, query_rows, caplog):
    instance.start("sales", "orders", ago(hours=1))
    logs.receive([entry(ago(minutes=1), "running")])
    instance.trouble, logs.trouble = [(403,)], [(400,)]
    settings = PipelinesSettings(
        poll_seconds=0.05,
        history_days=0.1,
        cdap=[instance.settings],
        logging=[logs.settings | {"calls_per_minute": 1e4}],
    )
    stop = threading.Event()
    threads = [threading.Thread(target=job, args=(stop,), daemon=True) for job in polling.jobs(settings, store)]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + 60
    while len(query_rows("runs")) < 2 and time.monotonic() < deadline:
        time.sleep(0.05)
    stop.set()
    for thread in threads:
        thread.join(60)
    assert (len(query_rows("runs")), [thread.is_alive() for thread in threads]) == (2, [False, False])
    assert "CDAP prod: /v3/namespaces: HTTP 403" in caplog.text
    assert "hunter2" not in caplog.text


def test_googles_library_is_imported_only_when_it_is_configured():
    code = """if True:
        import sys
        from data.collector.pollers.polling import PipelinesSettings, jobs
        sys.modules["google"] = None
        print(len(jobs(PipelinesSettings(cdap=[{"instance": "a", "url": "http://127.0.0.1", "auth": "none"}]), None)))
        jobs(PipelinesSettings(logging=[{"project": "a", "url": "http://127.0.0.1"}]), None)"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "1\n"
    assert "pip install 'gridboard[google]'" in done.stderr


@pytest.mark.parametrize(
    ("instances", "message"),
    [
        ([{"url": "http://cdap.invalid/api"}], "only over https"),
        ([{"url": "cdap.invalid"}], "http or https address"),
        ([{"url": "https://cdap.invalid"}] * 2, "prod is listed twice"),
    ],
)
def test_bad_settings_are_refused(instances, message):
    with pytest.raises(ValidationError, match=message):
        PipelinesSettings(cdap=[one | {"instance": "prod"} for one in instances])
