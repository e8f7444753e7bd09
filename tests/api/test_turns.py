"""Work that is done in turn."""

import threading
from functools import partial

import pytest

from api import turns
from api.turns import Turns

TIMEOUT = 60  # only so that a fault fails and does not hang


@pytest.fixture
def gate():
    event = threading.Event()
    yield event
    event.set()


def test_work_is_done_in_order_and_what_can_wait_goes_last(monkeypatch, gate):
    monkeypatch.setattr(turns, "_STEP_SECONDS", TIMEOUT)  # so that no work counts as slow
    queue, done = Turns(), []
    first = queue.submit(gate.wait)
    waits = {"last": 2000, "a": 0, "later": 1000, "b": 0, "c": 0}
    results = [queue.submit(partial(done.append, name), seconds) for name, seconds in waits.items()]
    assert done == []
    gate.set()
    for result in (first, *results):
        result.result(TIMEOUT)
    assert done == ["a", "b", "c", "later", "last"]


@pytest.mark.parametrize("computes", [False, True])
def test_slow_work_goes_on_while_the_next_has_its_turn(gate, computes):
    def slow():
        while not gate.wait(0 if computes else TIMEOUT):
            pass
        return "slow"

    queue = Turns()
    first = queue.submit(slow)
    assert queue.submit(lambda: "next").result(TIMEOUT) == "next"
    assert not first.done()
    gate.set()
    assert first.result(TIMEOUT) == "slow"


@pytest.mark.parametrize("error", [ValueError("no"), TimeoutError(), SystemExit(1)])
def test_an_error_is_passed_on_and_stops_nothing(error):
    def fail():
        raise error

    queue = Turns()
    failed, following = queue.submit(fail), queue.submit(lambda: "next")
    assert failed.exception(TIMEOUT) is error
    assert following.result(TIMEOUT) == "next"


def test_more_waiting_work_than_threads_all_gets_its_own_result(gate):
    queue = Turns()
    results = [queue.submit(lambda number=number: gate.wait(TIMEOUT) and number) for number in range(30)]
    gate.set()
    assert [result.result(TIMEOUT) for result in results] == list(range(30))
