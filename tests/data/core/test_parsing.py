import re
from datetime import UTC, datetime

import pytest

from data.core.parsing import is_bare_date, parse_count, parse_time

DAYS = [
    *("2026-06-30", "2026/6/30", "2026.06.30", "20260630", "30.06.2026", "30/06/2026", "6/30/2026"),
    *("30-06-2026", "30/6/26", "30 Jun 2026", "30-Jun-26", "June 30th, 2026", "Tuesday, 30 June 2026"),
    *("30JUN2026", "2026-Jun-30", " 30.\u00a06.\u00a02026 "),
]
TIMES = [
    *("2026-06-30T14:00:00Z", "2026-06-30 14:00", "2026-06-30T14", "2026-06-30T16:00+02:00"),
    *("2026-06-30 09:00:00-0500", "2026-06-30 19:30 +05:30", "2026-06-30 14:00:00.000 UTC"),
    *("2026-06-30 16:00 GMT+2", "6/30/2026 2:00 PM", "6/30/2026, 2:00:00\u202fpm", "30 June 2026 at 2pm"),
    *("Tue, 30 Jun 2026 14:00:00 GMT", "Tue Jun 30 14:00:00 UTC 2026", "20260630T140000Z"),
    *("20260630140000", "1782828000", "1782828000.0", "1782828000000", "1782828000000000000"),
]


@pytest.mark.parametrize("text", DAYS)
def test_dates(text):
    assert parse_time(text) == datetime(2026, 6, 30, tzinfo=UTC)
    assert is_bare_date(text)


@pytest.mark.parametrize("text", TIMES)
def test_times(text):
    assert parse_time(text).isoformat() == "2026-06-30T14:00:00+00:00"
    assert not is_bare_date(text)


@pytest.mark.parametrize(
    ("text", "order", "expected"),
    [
        ("01/02/2026", "dmy", "2026-02-01T00:00:00"),
        ("01/02/2026", "mdy", "2026-01-02T00:00:00"),
        ("2026-01-02", "dmy", "2026-01-02T00:00:00"),
        ("02/02/2026", None, "2026-02-02T00:00:00"),
        ("2026-06-30 24:00", None, "2026-07-01T00:00:00"),
        ("6/30/2026 12:05 AM", None, "2026-06-30T00:05:00"),
        ("6/30/2026 12:05 PM", None, "2026-06-30T12:05:00"),
        ("2026-06-30 00:00:01,25", None, "2026-06-30T00:00:01.250000"),
    ],
)
def test_edges(text, order, expected):
    assert parse_time(text, order).isoformat() == expected + "+00:00"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2026", "ambiguous: write 2026-01-02 or 2026-02-01"),
        ("30 Jun", "no year"),
        ("30/06 14:00", "no year"),
        ("46203.5", "spreadsheet"),
        ("2026-06-30 14:00 CEST", "time zone"),
        *((text, "valid date") for text in ("", "soon", "14:00", "2026", "June 2026", "2026-02-30")),
        *((text, "valid date") for text in ("26-06-30", "2026-06-30 25:00", "2026063014", "1.78E+09")),
        *((text, "valid date") for text in ("2026-06-30T14:00 02:00", "9999-12-31 24:00")),
    ],
)
def test_refused_times(text, cause):
    with pytest.raises(ValueError, match=f"{re.escape(repr(text))}.*{cause}"):
        parse_time(text)


def test_a_date_against_the_given_order_is_refused():
    with pytest.raises(ValueError, match="order dmy"):
        parse_time("06/30/2026", "dmy")


@pytest.mark.parametrize(
    "text",
    [
        *("1234000", " +1234000 ", "1,234,000", "1.234.000", "1\u202f234\u00a0000", "1'234'000", "12,34,000"),
        *("1234000.0", "1.234.000,00", "1,234,000.00", "1.234E+06", "1,234e6"),
    ],
)
def test_counts(text):
    assert parse_count(text) == 1_234_000


def test_counts_at_the_edges():
    assert [parse_count(text) for text in ("0", "1,000", "9223372036854775807")] == [0, 1000, 2**63 - 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1.234", "ambiguous"),
        ("1.000", "ambiguous"),
        ("1,5", "not a whole"),
        ("0,123", "not a whole"),
        ("-1", "negative"),
        ("9223372036854775808", "too large"),
        *((text, "not a number") for text in ("", "5 GB", "1,23,4", "0x10", "10³", "inf")),
    ],
)
def test_refused_counts(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_count(text)
