import time

import pytest
from werkzeug import Request, Response

from data.core.errors import GridboardError
from data.federation.client import ApiClient, RemoteError, base_url
from tests.support.messages import message


def test_a_cut_list_is_followed_to_its_end(load, url):
    load([message() for _ in range(5)])
    pages = list(ApiClient(url).pages("attempts", [("limit", "2")]))
    assert [len(page["rows"]) for page in pages] == [2, 2, 1]
    assert len({row["job_id"] for page in pages for row in page["rows"]}) == 5


def test_a_refusal_keeps_the_servers_words(url):
    with pytest.raises(RemoteError, match="colour: no such parameter") as caught:
        ApiClient(url).get("transfers", [("colour", "red")])
    assert caught.value.status == 400


def test_the_token_goes_in_a_header(serve):
    echo = Request.application(lambda request: Response(request.headers["Authorization"]))
    assert ApiClient(serve(echo), token="secret").fetch("health") == b"Bearer secret"


def dripping():
    for _ in range(200):
        time.sleep(0.05)
        yield b" "


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (lambda: Response("<html>"), "not a Gridboard's answer"),
        (lambda: Response("[1]"), "not a Gridboard's answer"),
        (lambda: Response("x" * 2000), "larger than"),
        (lambda: Response("<html>", 502), "HTTP 502"),
        (lambda: Response("", 401), "wants a token"),
        (lambda: Response("", 302, {"Location": "/elsewhere"}), "redirects"),
        (lambda: Response(dripping()), "no answer within 1 s"),
    ],
)
def test_a_bad_reply_is_an_error_that_names_the_server_and_the_cause(serve, reply, reason):
    address = serve(Request.application(lambda request: reply()))
    with pytest.raises(RemoteError, match=f"{address}: .*{reason}"):
        ApiClient(address, timeout=1 if "within" in reason else 60, max_bytes=1000).get("health")


@pytest.mark.parametrize("typed", ["", "/", "/api/v1", "/api/v1/", "/?last=4h", " "])
def test_an_address_may_be_pasted_from_a_browser(typed):
    assert base_url(f"https://host.example/grid{typed}") == "https://host.example/grid"


@pytest.mark.parametrize("typed", ["host:8050", "ftp://host", "http://", "http://host:port", "http://me:pw@host"])
def test_what_is_no_address_is_refused(typed):
    with pytest.raises(GridboardError, match="address"):
        base_url(typed)
