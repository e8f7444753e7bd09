import re
import subprocess
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from app import create_app
from data.core import clock
from data.core.settings import Settings
from data.federation.client import ApiClient
from data.federation.federation import Federation
from data.query.session import NOBODY, current_viewer
from data.transfers.read.transfers import Transfers
from tests.support.messages import message
from tests.support.programs import ROOT, free_port, program
from tests.support.servers import eventually, is_listening

TOKEN = "0123456789abcdef-token"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
BROWSER = {"Accept": "text/html"}
ELSEWHERE = {"REMOTE_ADDR": "192.0.2.7"}  # only a label on a request that never leaves the process


@pytest.fixture
def server(source):
    def server(**settings):
        made = create_app(source, Settings(**settings)).server
        made.add_url_rule("/me", "me", lambda: vars(current_viewer()), methods=["GET", "POST"])
        return made

    return server


@pytest.mark.parametrize("settings", [{"token": TOKEN}, {"identity_header": "X-User"}])
def test_every_route_is_refused_without_credentials(server, settings):
    app = server(**settings)
    client, rules = app.test_client(), list(app.url_map.iter_rules())
    assert {"/_dash-update-component", "/api/v1/transfers", "/poll"} <= {rule.rule for rule in rules}
    for rule in rules:
        path = re.sub("<[^>]+>", "logo.svg", rule.rule)
        for method in rule.methods:
            for headers in ({}, BROWSER, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer "}):
                assert client.open(path, method=method, headers=headers).status_code == 401, (method, path)


def test_a_script_sends_the_token_in_a_header(server):
    client = server(token=TOKEN).test_client()
    assert client.get("/api/v1/transfers?format=csv", headers=BEARER).status_code == 200
    assert client.get(f"/api/v1/transfers?token={TOKEN}").status_code == 401


def test_a_federation_sends_each_member_its_token(server, serve, load):
    load([message()])
    address = serve(server(token=TOKEN))
    source = Federation({"with": ApiClient(address, TOKEN), "without": ApiClient(f"{address}/other")})
    result = source.query(Transfers())
    assert (result.records()[0]["succeeded"], result.missing) == (1, ("without",))


def test_a_kiosk_signs_in_by_its_address_and_the_token_leaves_it(server):
    client = server(token=TOKEN).test_client()
    reply = client.get(f"/links?vo=atlas&token={TOKEN}&name=Wall+2&vo=cms")
    assert (reply.status_code, reply.location) == (303, "./links?vo=atlas&vo=cms")
    cookie = reply.headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=Lax" in cookie and TOKEN not in cookie
    assert client.get("/me").json == {"name": "Wall 2", "may_write": True}


def test_a_cookie_outlives_a_restart_but_not_a_new_token_or_an_edit(server):
    reply = server(token=TOKEN).test_client().get(f"/?token={TOKEN}")
    cookie = reply.headers["Set-Cookie"].partition(";")[0]

    def status(token, cookie):
        return server(token=token).test_client(use_cookies=False).get("/poll", headers={"Cookie": cookie}).status_code

    assert status(TOKEN, cookie) == 200
    assert status(TOKEN + "2", cookie) == 401
    assert status(TOKEN, cookie.replace("=", "=A", 1)) == 401


@pytest.mark.parametrize(
    ("request_", "is_wall"),
    [
        ({"path": f"/?token={TOKEN}"}, False),
        ({"path": f"/wall?token={TOKEN}"}, True),
        ({"path": "/wall", "method": "POST", "data": {"token": TOKEN}}, False),
        ({"path": "/links", "method": "POST", "data": {"token": TOKEN, "wall": "on"}}, True),
    ],
)
def test_a_session_ends_after_30_days_unless_it_is_a_walls(server, monkeypatch, request_, is_wall):
    client, began, statuses = server(token=TOKEN).test_client(), clock.now(), []
    client.open(**request_)
    for days in (29, 31, 300, 600, 1001):
        monkeypatch.setattr(clock, "now", lambda days=days: began + timedelta(days=days))
        statuses.append(client.get("/poll").status_code)
    assert statuses == ([200, 200, 200, 200, 401] if is_wall else [200, 401, 401, 401, 401])


@pytest.mark.parametrize("path", ["/", "/wall"])
def test_signing_out_ends_that_session_in_every_worker_and_no_other(server, path):
    leaving, staying = (server(token=TOKEN).test_client() for _ in range(2))
    copy = {"Cookie": leaving.get(f"{path}?token={TOKEN}").headers["Set-Cookie"].partition(";")[0]}
    staying.get(f"{path}?token={TOKEN}")
    other_worker = server(token=TOKEN).test_client(use_cookies=False)
    assert other_worker.get("/poll", headers=copy).json["signed_in"]
    assert leaving.post("/sign-out").status_code == 303
    assert leaving.get("/poll").status_code == other_worker.get("/poll", headers=copy).status_code == 401
    assert staying.get("/poll").status_code == 200


def test_a_sign_out_that_cannot_be_recorded_says_so(server, tmp_path):
    (tmp_path / "file").touch()
    client = server(token=TOKEN, notes=tmp_path / "file/notes.sqlite").test_client()
    client.get(f"/?token={TOKEN}")
    reply = client.post("/sign-out")
    assert reply.status_code == 503 and "still signed in" in reply.json["error"]


def test_an_identity_is_believed_only_from_a_trusted_proxy(server):
    user = {"X-User": "zoë".encode().decode("latin-1")}
    client = server(identity_header="X-User").test_client()
    assert client.get("/me", headers=user).json == {"name": "zoë", "may_write": True}
    assert client.get("/me", headers=user, environ_base=ELSEWHERE).status_code == 401
    assert client.get("/me", headers={"X-User": " "}).status_code == 401
    client = server(identity_header="X-User", trusted_proxies="192.0.2.0/24").test_client()
    assert client.get("/me", headers=user, environ_base=ELSEWHERE).status_code == 200
    assert client.get("/me", headers=user).status_code == 401


def test_by_default_only_this_machine_is_answered_and_it_may_write(server):
    client = server().test_client()
    assert client.get("/me").json == {"name": None, "may_write": True}
    assert current_viewer() == NOBODY
    assert client.get("/me", environ_base=ELSEWHERE).status_code == 403
    assert client.get("/me", headers={"X-Forwarded-For": "127.0.0.1, 192.0.2.7"}).status_code == 403
    assert client.get("/me", headers={"X-Forwarded-For": "::1"}).status_code == 200


def test_on_a_public_server_anyone_reads_and_nobody_writes(server):
    client = server(public=True).test_client()
    assert client.get("/me", environ_base=ELSEWHERE).json == client.get("/me").json == vars(NOBODY)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8050", 200),
        ("127.0.0.1:8050", 200),
        ("[::1]:8050", 200),
        ("Grid.Example.org", 200),
        ("wall.site.example:443", 200),
        ("other.example.org", 400),
        ("localhost.other.example", 400),
        ("mysite.example", 400),
        ("[", 400),
    ],
)
def test_the_host_header_must_name_this_server(server, host, status):
    client = server(allowed_hosts="grid.example.org, .site.example").test_client(use_cookies=False)
    assert client.get("/poll", environ_overrides={"HTTP_HOST": host}).status_code == status


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Origin": "http://localhost"}, 200),
        ({"Origin": "https://grid.example", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "http://grid.example", "X-Forwarded-Host": "grid.example"}, 200),
        ({"Origin": "http://localhost:9000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:9000", "Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Content-Encoding": "gzip"}, 415),
    ],
)
def test_another_origin_cannot_post(client, headers, status):
    question = {"query": {}, "start": "2026-06-15T00:00Z", "end": "2026-06-16T00:00Z", "via": []}
    assert client.post("/api/v1/transfers/partial", json=question, headers=headers).status_code == status
    if status != 200:
        assert client.post("/_dash-update-component", json={}, headers=headers).status_code == status


def test_a_huge_request_is_refused(client):
    assert client.post("/_dash-update-component", json={"x": "y" * 3 * 10**6}).status_code == 413


def test_security_headers_are_on_pages_results_and_refusals(server):
    client = server(token=TOKEN).test_client()
    for reply in (client.get("/"), *(client.get(path, headers=BEARER) for path in ("/", "/api/v1/health"))):
        assert "default-src 'self'" in reply.headers["Content-Security-Policy"]
        assert (reply.headers["X-Frame-Options"], reply.headers["X-Content-Type-Options"]) == ("SAMEORIGIN", "nosniff")
        assert reply.cache_control.private and reply.cache_control.no_cache
    embedded = server(embedded_in=["https://portal.example"]).test_client().get("/").headers
    assert "frame-ancestors 'self' https://portal.example" in embedded["Content-Security-Policy"]
    assert "X-Frame-Options" not in embedded


@pytest.fixture
def nginx(tmp_path):
    """Runs nginx with the manual's `location` block, and returns the dashboard's address behind it."""
    running = []

    def nginx(address):
        block = re.search("```nginx\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)[1]
        port = free_port()
        folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (tmp_path / "nginx.conf").write_text(
            f"""daemon off; master_process off; pid nginx.pid; events {{}}
            http {{ access_log off; proxy_max_temp_file_size 0; client_body_buffer_size 2m; {folders}
                    server {{ listen 127.0.0.1:{port}; {block.replace("http://127.0.0.1:8050", address)} }} }}"""
        )
        running.append(subprocess.Popen([program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]))
        eventually(lambda: is_listening(port))
        return f"http://127.0.0.1:{port}/gridboard"

    yield nginx
    for process in running:
        process.terminate()
        process.wait()


def test_signing_in_and_drilling_down_under_a_prefix_behind_nginx(server, serve, nginx, load, page):
    load([message(), message(error="Timeout")])
    address, requested, blocked = nginx(serve(server(token=TOKEN))), [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda line: "Content Security Policy" in line.text and blocked.append(line.text))
    page.goto(f"{address}?vo=atlas")
    for token in ("wrong", TOKEN):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        if token == "wrong":
            expect(page.get_by_role("alert")).to_contain_text("not this server's token")
    expect(page.locator("#matrix .xtick").first).to_have_text("a.example")
    expect(page.locator("#age")).to_contain_text("Stale")
    assert page.url == f"{address}/?vo=atlas"
    with page.expect_download() as download:
        page.locator("#matrix-csv").click()
    assert "a.example" in download.value.path().read_text()
    page.goto(f"{address}/links/?vo=atlas")
    expect(page.locator(".ag-row").first).to_contain_text("b.example")
    assert [cookie["path"] for cookie in page.context.cookies()] == ["/gridboard"]
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert not page.context.cookies()
    assert not blocked
    assert not [url for url in requested if url.startswith("http") and not url.startswith(address)]
