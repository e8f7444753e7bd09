"""Members for federations in tests: real servers that can be told to misbehave."""

import threading

import pytest
from flask import Flask
from werkzeug import Request, Response

from api import routes
from data.federation.client import ApiClient
from data.federation.federation import Federation
from data.query.source import LocalSource
from data.store import Store
from tests.support.ingest import open_load
from tests.support.messages import json_lines


class Member:
    """Serves the API for `source`. A `fault` is a function from the right reply to the one that is sent."""

    def __init__(self, folder, serve):
        self.store = Store(folder)
        self.source, self.fault, self.requests = LocalSource(self.store), None, []
        self.released = threading.Event()
        self._api = Flask("member")
        self.redact = False
        routes.register(self._api, lambda: self.source.session(redact=self.redact))
        self.url = serve(Request.application(self._reply))

    def load(self, messages):
        with open_load(self.store) as load:
            load.messages("test", [json_lines(messages)])

    def hang(self, reply):
        self.released.wait(60)
        return reply

    def _reply(self, request):
        self.requests.append(request.path.split("/")[3])
        reply = Response.from_app(self._api, request.environ, buffered=True)
        return self.fault(reply) if self.fault else reply


def federation(seconds=30, **members):
    return Federation({name: ApiClient(member.url, timeout=seconds) for name, member in members.items()})


@pytest.fixture
def members(tmp_path, serve):
    made = [Member(tmp_path / f"member-{number}", serve) for number in range(3)]
    yield made
    for member in made:
        member.released.set()
