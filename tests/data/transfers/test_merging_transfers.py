from urllib.parse import parse_qsl

import pyarrow as pa
import pytest

from data.core.clock import Window
from data.query.result import Result
from data.query.source import LocalSource
from data.registry import RESOURCES
from data.store import Store
from tests.support.ingest import open_load
from tests.support.messages import at, json_lines, message

WINDOW = Window(at("2026-06-15 00:00"), at("2026-06-17 00:00"))
ONE = [message("2026-06-15 12:25", "2026-06-15 11:00", size=10**15), message(error="no", vo="cms")]
OTHER = [message("2026-06-16 01:00", "2026-06-15 12:01"), message(src="c.example")]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    stores = [Store(tmp_path_factory.mktemp("store")) for _ in range(4)]
    for store, messages in zip(stores, (ONE + OTHER, ONE, OTHER, []), strict=True):
        with open_load(store) as load:
            load.messages("test", [json_lines(messages)])
    return list(map(LocalSource, stores))


@pytest.mark.parametrize(
    "address", ["extent?", "transfers?", "transfers?by=src,dst", "transfers?by=vo&bin=1h", "transfers?vo=none"]
)
def test_partials_merge_to_what_one_store_gives(sources, address):
    resource, parameters = address.split("?")
    query = RESOURCES[resource].parse(parse_qsl(parameters))
    whole, *partials = (source.read(query, WINDOW).rows for source in sources)
    assert query.merge(Result(WINDOW, pa.concat_tables(partials))).rows.equals(whole)
