"""Parsing times and counts as people write them, in a table's cell or in a parameter."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Literal

from .clock import EPOCH

DateOrder = Literal["dmy", "mdy"]
MAX_COUNT = 2**63 - 1

_NANOSECONDS_BY_DIGITS = {9: 10**9, 10: 10**9, 13: 10**6, 16: 1000, 19: 1}
# Spelled out, because the standard library's names follow the locale.
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_COMPACT = re.compile(r"^(\d{8})[t _-]?(\d\d)(\d\d)(\d\d)?(?=$|[z +.-])")
_CLOCK = re.compile(
    r"""(?:(?<=\d)[t_]|,?\ (?:at\ )?)
    (?P<hour>\d\d?)
    (?: :(?P<minute>[0-5]\d) (?::(?P<second>[0-5]\d) (?P<fraction>[.,]\d+)?)?
        | (?=\ ?[ap]\.?m\b) | (?<=t\d\d) )
    (?:\ ?(?P<half>[ap])\.?m\b\.?)?
    (?:\ ?(?:z|utc|gmt))?
    (?:\ ?(?P<sign>[+-])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?(?:\ utc)?)?
    (?=$|\ )""",
    re.VERBOSE,
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/. ](\d\d?)[-/. ](\d\d?)|(\d{4})(\d\d)(\d\d)")
# With dashes and a short year, 26-06-30 could as well have its year first.
_YEAR_LAST = re.compile(r"(\d\d?)[-/. ] ?(\d\d?)(?:[-/. ] ?(\d{4})|[/.](\d\d))")
_NAMED_MONTH = [
    re.compile(pattern.replace("_", "[-/., ]"))
    for pattern in (
        r"(?P<day>\d\d?)(?:st|nd|rd|th)?_*(?:of )?(?P<month>[a-z]{3,})_*(?P<year>\d{4}|\d\d)",
        r"(?P<month>[a-z]{3,})_*(?P<day>\d\d?)(?:st|nd|rd|th)?_+(?P<year>\d{4}|\d\d)",
        r"(?P<year>\d{4})_*(?P<month>[a-z]{3,})_*(?P<day>\d\d?)",
    )
]
_NUMBERS = {
    thousands: re.compile(
        rf"\+?(?P<whole>\d+|[1-9]\d{{0,2}}(?:[{thousands} '’_]\d{{3}})+"
        rf"|[1-9]\d?(?:[{thousands}]\d\d)+,\d{{3}})"
        rf"(?:[{point}](?P<fraction>\d*))?(?P<exponent>e[+-]?\d{{1,3}})?"
    )
    for thousands, point in (",.", ".,")
}


def parse_time(text: str, order: DateOrder | None = None) -> datetime:
    """Returns the moment in UTC, which is also the zone of a time that names none."""
    readings = time_readings(text)
    if order in readings:
        return readings[order]
    if order:
        raise ValueError(f"{quoted(text)} is not a date in the order {order}: write it as YYYY-MM-DD")
    moment, *others = sorted(set(readings.values()))
    if others:
        raise ValueError(f"{quoted(text)} is ambiguous: write {moment:%Y-%m-%d} or {others[0]:%Y-%m-%d}")
    return moment


def is_bare_date(text: str) -> bool:
    """Tells whether this is a date with no time of day."""
    with suppress(ValueError):
        return bool(_days(_plain(text)))
    return False


def parse_count(text: str) -> int:
    """Parses a whole number, zero or more. A lone comma before three digits separates thousands."""
    readings = count_readings(text)
    if "," not in readings or len(readings) == 1 or "." not in text:
        return whole(text, next(iter(readings.values())))
    if len(set(readings.values())) > 1:
        raise ValueError(f"{quoted(text)} is ambiguous: write the number without a point")
    return whole(text, readings[","])


def time_readings(text: str) -> dict[DateOrder, datetime]:
    """Returns what the text means under each order of day and month that can read it: one at least."""
    plain = _plain(text)
    try:
        if moment := _since_epoch(plain):
            return {"dmy": moment, "mdy": moment}
        day, clock = _split_clock(plain)
        return {order: midnight + clock for order, midnight in _days(day).items()}
    except (ValueError, OverflowError):
        raise ValueError(
            f"{quoted(text)} {_time_fault(plain)}: write it like 2026-06-30 or 2026-06-30T14:00+02:00"
        ) from None


def count_readings(text: str) -> dict[str, Decimal]:
    """Returns what the text means under each thousands mark, comma or point, that can read it: one at least."""
    plain = _plain(text)
    readings = {}
    for thousands, pattern in _NUMBERS.items():
        if found := pattern.fullmatch(plain):
            digits = re.sub(r"\D", "", found["whole"])
            # 1.234E+15 has a decimal mark, whatever follows it.
            if not (found["exponent"] and digits != found["whole"]):
                readings[thousands] = Decimal(f"{digits}.{found['fraction'] or 0}{found['exponent'] or ''}")
    if not readings:
        fault = "is negative" if re.match(r"[-−]\d", plain) else "is not a number"
        raise ValueError(f"{quoted(text)} {fault}: write a whole number, zero or more, with no unit")
    return readings


def whole(text: str, number: Decimal) -> int:
    """Converts one of the text's readings to a count."""
    if number > MAX_COUNT:
        raise ValueError(f"{quoted(text)} is too large: the limit is {MAX_COUNT}")
    if number != int(number):
        raise ValueError(f"{quoted(text)} is not a whole number")
    return int(number)


def quoted(text: str) -> str:
    """Quotes a value for an error message, cut short so that a huge cell does not flood it."""
    return repr(text if len(text) <= 60 else text[:60] + "…")


def _plain(text: str) -> str:
    if len(text) > 100:
        raise ValueError(f"{quoted(text)} is too long for a time or a number")
    # Folding would turn 10³ into 103.
    folded = text if re.search("[²³¹⁰-⁹]", text) else unicodedata.normalize("NFKC", text)
    return " ".join(folded.lower().replace("−", "-").split())


def _since_epoch(plain: str) -> datetime | None:
    found = re.fullmatch(r"(\d+)(\.\d+)?", plain)
    if not found or len(found[1]) not in _NANOSECONDS_BY_DIGITS:
        return None
    if re.fullmatch(r"20[0-3]\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d", plain):
        raise ValueError("as likely a date and an hour run together")
    return EPOCH + timedelta(microseconds=int(Decimal(plain) * _NANOSECONDS_BY_DIGITS[len(found[1])]) // 1000)


def _split_clock(plain: str) -> tuple[str, timedelta]:
    """Returns the text of the date, and how long after that date's UTC midnight the moment is."""
    plain = _COMPACT.sub(lambda found: f"{found[1]}t{found[2]}:{found[3]}:{found[4] or '00'}", plain)
    found = _CLOCK.search(plain)
    if not found:
        return plain, timedelta()
    hour = int(found["hour"])
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("no such hour")
        hour = hour % 12 + 12 * (found["half"] == "p")
    seconds = float((found["second"] or "0") + (found["fraction"] or "").replace(",", ".")[:7])
    clock = timedelta(hours=hour, minutes=int(found["minute"] or 0), seconds=seconds)
    if clock > timedelta(hours=24):
        raise ValueError("no such hour")
    offset = timedelta(hours=int(found["hours"] or 0), minutes=int(found["minutes"] or 0))
    return plain[: found.start()] + plain[found.end() :], clock + (offset if found["sign"] == "-" else -offset)


def _days(text: str) -> dict[DateOrder, datetime]:
    text = _WEEKDAY.sub("", text).removesuffix(" utc")
    days: dict[DateOrder, datetime] = {}
    if found := _YEAR_FIRST.fullmatch(text):
        days["dmy"] = days["mdy"] = _day(*filter(None, found.groups()))
    elif found := _YEAR_LAST.fullmatch(text):
        with suppress(ValueError):
            days["dmy"] = _day(found[3] or found[4], found[2], found[1])
        with suppress(ValueError):
            days["mdy"] = _day(found[3] or found[4], found[1], found[2])
    elif found := next(filter(None, (pattern.fullmatch(text) for pattern in _NAMED_MONTH)), None):
        month = [name.startswith(found["month"]) for name in _MONTHS.split()].index(True) + 1
        days["dmy"] = days["mdy"] = _day(found["year"], str(month), found["day"])
    if not days:
        raise ValueError("no such date")
    return days


def _day(year: str, month: str, day: str) -> datetime:
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    return datetime(century + int(year), int(month), int(day), tzinfo=UTC)


def _time_fault(plain: str) -> str:
    if re.fullmatch(r"\d{5}([.,]\d+)?", plain):
        return "looks like a spreadsheet's day number, in a cell not formatted as a date"
    if re.search(r":\d\d( [ap]m)? (?!utc|gmt)[a-z]{2,4}t\b", plain):
        return "names a time zone, which needs to be an offset"
    if re.fullmatch(r"(\d\d?[-/. ]+(\d\d?|[a-z]{3,9})\.?|[a-z]{3,9} \d\d?)( \d\d?:[\d:]+)?", plain):
        return "has no year"
    return "is not a complete, valid date"
